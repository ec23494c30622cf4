"""Enumeration of the minimal hitting sets of a family, by Murakami and Uno's depth-first search (MMCS)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gran_gpu.reduction.deadline import Deadline

_MAX_BRANCH_CANDIDATES = 12
_STEPS_PER_TIMEOUT_CHECK = 256
# The fields of a stack frame that change. A list is faster than an object in the inner loop.
_ALLOWED, _BRANCHES = 2, 3


def _pack_rows(matrix: np.ndarray) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(matrix, axis=1, bitorder="little")]


def enumerate_minimal_hitting_sets(incidence: np.ndarray, deadline: Deadline) -> Iterator[tuple[int, ...]]:
    """Yield each minimal set of elements that intersects every set, once.

    ``incidence`` has shape (sets, elements). It is fastest if the smallest sets come first. Python's integers serve as
    bitsets of any length, both of elements and of sets.
    """
    if not len(incidence):
        yield ()
        return
    incidence = incidence[::-1]  # the highest bit is the fastest to find
    elements_by_set, sets_by_element = _pack_rows(incidence), _pack_rows(incidence.T)
    all_sets, element_count = (1 << len(incidence)) - 1, len(sets_by_element)
    other_sets_by_element = [all_sets ^ sets for sets in sets_by_element]

    def create_frame(uncovered: int, covered_once: int, allowed: int) -> list[int]:
        """Branch on an ``uncovered`` set that has few ``allowed`` elements."""
        branches, min_count, remaining = 0, element_count + 1, uncovered
        for _ in range(_MAX_BRANCH_CANDIDATES):
            set_index = remaining.bit_length() - 1
            if (branch_count := (elements := elements_by_set[set_index] & allowed).bit_count()) < min_count:
                branches, min_count = elements, branch_count
            if min_count < 2 or not (remaining := remaining ^ (1 << set_index)):
                break
        return [uncovered, covered_once, allowed ^ branches, branches]

    selected: list[int] = []
    stack, step_count = [create_frame(all_sets, 0, (1 << element_count) - 1)], 0
    while stack:
        if not (step_count := (step_count + 1) % _STEPS_PER_TIMEOUT_CHECK):
            deadline.check_timeout()
        uncovered, covered_once, allowed, branches = frame = stack[-1]
        if not branches:
            del stack[-1], selected[-1:]
            continue
        element = branches.bit_length() - 1
        frame[_BRANCHES] ^= 1 << element
        covered_once &= other_sets_by_element[element]
        for other_element in selected:
            if not sets_by_element[other_element] & covered_once:  # it would become redundant
                break
        else:
            frame[_ALLOWED] |= 1 << element
            if still_uncovered := uncovered & other_sets_by_element[element]:
                stack.append(create_frame(still_uncovered, covered_once | (uncovered ^ still_uncovered), allowed))
                selected.append(element)
            else:
                yield (*selected, element)

"""Lists of each object's most similar objects, in which ties go to the lowest index."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from gran_gpu.utils.arrays import convert_like, get_namespace, scatter_values, to_host
from gran_gpu.utils.types import Array


class ClassNeighbors(NamedTuple):
    """Each object's most similar members of each class, itself included, most similar first.

    Both arrays have shape (objects, classes, neighbors), and hold -1 where a class has too few members.
    """

    similarities: Array
    indices: Array


class ClassOrder(NamedTuple):
    """The objects that have a class, sorted by class and then by index."""

    members: Array
    offsets: np.ndarray
    """On the host. Class ``c`` has the members from ``offsets[c]`` to ``offsets[c + 1]``."""

    @classmethod
    def from_classes(cls, classes: Array, class_count: int) -> Self:
        """Sort the objects by ``classes``, in which -1 is no class."""
        xp = get_namespace(classes)
        order, class_indices = xp.argsort(classes, stable=True), xp.arange(class_count + 1, device=classes.device)
        offsets = to_host(xp.searchsorted(xp.take(classes, order), class_indices))
        return cls(order[int(offsets[0]) :], offsets - offsets[0])

    @property
    def class_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def member_classes(self) -> np.ndarray:
        return np.repeat(np.arange(self.class_count), np.diff(self.offsets))

    def get_first_positions(self, neighbor_count: int) -> Array:
        """Return the first positions of each class in ``members``, or -1, with shape (classes, neighbors)."""
        positions = self.offsets[:-1, None] + np.arange(neighbor_count)
        return convert_like(np.where(positions < self.offsets[1:, None], positions, -1), self.members)

    def get_positions(self, classes: Array) -> Array:
        """Return the position of each object in ``members``, or -1."""
        xp, members = get_namespace(classes), self.members
        positions = xp.full(classes.shape, -1, dtype=members.dtype, device=members.device)
        return scatter_values(positions, members, xp.arange(members.shape[0], device=members.device))

    def get_indices(self, positions: Array) -> Array:
        """Translate positions in ``members`` to object indices. -1 stays -1."""
        xp = get_namespace(positions)
        indices = xp.concat([xp.full(1, -1, dtype=self.members.dtype, device=positions.device), self.members])
        return xp.reshape(xp.take(indices, xp.reshape(positions + 1, (-1,))), positions.shape)


def complete_lists(lists: Array, candidates: Array) -> Array:
    """Replace the trailing -1 entries of each list, along the last axis, by the first ``candidates`` that it lacks.

    ``candidates`` broadcasts against ``lists``, and may be longer. It holds consecutive indices, and then maybe -1.
    """
    xp, length, candidate_count = get_namespace(lists), lists.shape[-1], candidates.shape[-1]
    candidates = xp.reshape(xp.broadcast_to(candidates, (*lists.shape[:-1], candidate_count)), (-1, candidate_count))
    rows = xp.reshape(lists, (-1, length))
    columns, row_count = rows - candidates[:, :1], rows.shape[0]
    cells = xp.arange(row_count, device=lists.device)[:, None] * candidate_count + columns
    is_listed = scatter_values(
        xp.zeros(row_count * candidate_count, dtype=xp.int8, device=lists.device),
        cells[(rows >= 0) & (columns >= 0) & (columns < candidate_count)],
        xp.ones(1, dtype=xp.int8, device=lists.device),
    )
    order = xp.argsort(xp.reshape(is_listed, (row_count, candidate_count)), axis=1, stable=True)
    ranks = xp.arange(length, device=lists.device) - xp.count_nonzero(rows >= 0, axis=1)[:, None]
    replacements = xp.take_along_axis(candidates, xp.take_along_axis(order, xp.maximum(ranks, 0), axis=1), axis=1)
    return xp.reshape(xp.where(rows >= 0, rows, replacements), lists.shape)

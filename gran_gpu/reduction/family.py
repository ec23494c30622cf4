"""A family of attribute sets in which no set contains another."""

from __future__ import annotations

import numpy as np

from gran_gpu.engine.bitsets import count_members, count_words, estimate_subset_tests, remove_supersets, unpack_bitsets
from gran_gpu.engine.impurity import should_compile_on_host
from gran_gpu.engine.threads import map_parallel
from gran_gpu.errors import TooLargeError
from gran_gpu.messages import Function
from gran_gpu.reduction.deadline import Deadline
from gran_gpu.utils.chunking import split_range

# The time to keep a family minimal is quadratic in its size.
_MAX_SET_COUNT = 100_000
_MAX_WORD_COUNT = 1 << 21
_TESTS_PER_TIMEOUT_CHECK = 1 << 26


class MinimalSetFamily:
    """The minimal sets among all that were added. ``masks`` holds them as bitsets, smallest first."""

    def __init__(self, attribute_count: int, deadline: Deadline, *, is_compiled: bool = False) -> None:
        self.attribute_count, self._deadline, self._is_compiled = attribute_count, deadline, is_compiled
        self.masks = np.empty((count_words(attribute_count), 0), np.uint64)

    def __len__(self) -> int:
        return self.masks.shape[1]

    def to_incidence_matrix(self) -> np.ndarray:
        """Return whether each set contains each attribute, with shape (sets, attributes)."""
        return unpack_bitsets(self.masks, self.attribute_count)

    def add_sets(self, masks: np.ndarray) -> None:
        """Add the bitsets ``masks``, and remove every set that contains another."""
        masks = self._remove_supersets(masks, self.masks)
        if not masks.shape[1]:
            return
        masks = _remove_duplicates(masks)
        sizes, new_masks = count_members(masks), masks[:, :0]
        for size in np.flatnonzero(np.bincount(sizes)):  # distinct sets of one size cannot contain each other
            new_masks = np.concatenate([new_masks, self._remove_supersets(masks[:, sizes == size], new_masks)], axis=1)
            _check_size(new_masks)
        masks = np.concatenate([self._remove_supersets(self.masks, new_masks), new_masks], axis=1)
        _check_size(masks)
        self.masks = np.ascontiguousarray(masks[:, np.argsort(count_members(masks), stable=True)])

    def _remove_supersets(self, masks: np.ndarray, sets: np.ndarray) -> np.ndarray:
        if not (sets.size and masks.size):
            return masks
        # A small table can have a large family, which no estimate of the whole job predicts.
        estimate = estimate_subset_tests(masks.shape[1] * sets.shape[1], len(masks))
        is_compiled = self._is_compiled or should_compile_on_host(masks, estimate)

        def filter_chunk(chunk: slice) -> np.ndarray:
            return remove_supersets(masks[:, chunk], sets, is_compiled=is_compiled)

        chunks, kept_masks = split_range(0, masks.shape[1], max(1, _TESTS_PER_TIMEOUT_CHECK // sets.size)), []
        if len(chunks) == 1:
            return filter_chunk(chunks[0])
        for chunk_masks in map_parallel(filter_chunk, chunks, masks, "Comparing sets"):
            self._deadline.check_timeout()
            kept_masks.append(chunk_masks)
        return np.concatenate(kept_masks, axis=1)


def _check_size(masks: np.ndarray) -> None:
    if masks.shape[1] > (max_count := min(_MAX_SET_COUNT, _MAX_WORD_COUNT // len(masks))):
        raise TooLargeError(
            f"The discernibility family exceeds {max_count:,} sets.",
            hint=("Pass fewer attributes, or use ", Function("minimum_reduct"), ", which does not build it."),
        )


def _remove_duplicates(masks: np.ndarray) -> np.ndarray:
    masks = np.sort(masks) if len(masks) == 1 else masks[:, np.lexsort(masks)]
    return masks[:, np.append(True, np.any(masks[:, 1:] != masks[:, :-1], axis=0))]

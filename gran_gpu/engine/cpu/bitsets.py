"""Compiled kernels that compute the difference sets of pairs and remove supersets. See `engine.bitsets`."""

from __future__ import annotations

import numpy as np

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.grouping import ConflictPairs

_PAIRS_PER_BATCH = 1024
_SETS_PER_PASS = 8
# Compacting the masks costs about as much as this many passes over them.
_PASSES_PER_COMPACTION = 3


@inlined
def _compact_single_words(masks: np.ndarray, mask_count: int, sets: np.ndarray, is_kept: np.ndarray) -> int:
    """`_compact_masks` for bitsets of one word, where ``masks`` and ``sets`` are 1-D.

    Each pass tests eight sets in vector registers. Compaction is scalar, so it is deferred until it saves time.
    """
    last = len(sets) - 1
    for index in range(mask_count):
        is_kept[index] = 1
    for start in range(0, len(sets), _SETS_PER_PASS):
        set_0, set_1 = sets[start], sets[min(start + 1, last)]
        set_2, set_3 = sets[min(start + 2, last)], sets[min(start + 3, last)]
        set_4, set_5 = sets[min(start + 4, last)], sets[min(start + 5, last)]
        set_6, set_7 = sets[min(start + 6, last)], sets[min(start + 7, last)]
        kept_count = np.uint64(0)
        for index in range(mask_count):
            absent = ~masks[index]
            contains_none = (absent & set_0 != 0) & (absent & set_1 != 0) & (absent & set_2 != 0)
            contains_none &= (absent & set_3 != 0) & (absent & set_4 != 0) & (absent & set_5 != 0)
            contains_none &= (absent & set_6 != 0) & (absent & set_7 != 0)
            is_kept[index] &= np.uint64(contains_none)
            kept_count += is_kept[index]
        if kept_count == 0:
            return 0
        remaining_passes = (last - start) // _SETS_PER_PASS
        saved_tests = remaining_passes * (mask_count - np.int64(kept_count))
        if remaining_passes == 0 or saved_tests > _PASSES_PER_COMPACTION * mask_count:
            output_index = np.uint64(0)
            for index in range(mask_count):
                masks[output_index] = masks[index]
                output_index += is_kept[index]
                is_kept[index] = 1
            mask_count = np.int64(output_index)  # type: ignore[assignment]
    return mask_count


@compiled
def _compact_masks(masks: np.ndarray, mask_count: int, sets: np.ndarray, is_kept: np.ndarray) -> int:
    """Move those of the first ``mask_count`` masks that contain none of ``sets`` to the front, and count them.

    ``masks`` and ``sets`` are uint64 bitsets of shape (words, sets). ``is_kept`` is a uint64 buffer with one element
    per mask.
    """
    word_count, kept_count = len(masks), 0
    if word_count == 1:
        return _compact_single_words(masks[0], mask_count, sets[0], is_kept)
    for index in range(mask_count):
        absent, word = ~masks[0, index], 0
        for set_index in range(sets.shape[1]):
            if sets[0, set_index] & absent == 0:
                word = 1
                while word < word_count and sets[word, set_index] & ~masks[word, index] == 0:
                    word += 1
                if word == word_count:
                    break
        if word < word_count:
            for word in range(word_count):
                masks[word, kept_count] = masks[word, index]
            kept_count += 1
    return kept_count


def filter_masks(masks: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Return the ``masks`` that contain none of ``sets``. Both are bitsets of shape (words, sets)."""
    masks, mask_count = masks.copy(), masks.shape[1]
    return masks[:, : _compact_masks(masks, mask_count, sets, np.empty(mask_count, np.uint64))]


@compiled
def _filter_pairs(
    bit_planes: np.ndarray, pairs: ConflictPairs, object_index: int, start: int, output: np.ndarray, sets: np.ndarray
) -> int:
    """Write the difference sets that contain none of ``sets`` to the front of ``output``, and count them.

    ``output`` has shape (words, pairs), for the pairs from index ``start`` on. ``object_index`` is the earlier object
    of the first one. ``bit_planes`` holds the codes, with shape (bits, words, objects).
    """
    bit_count, word_count, _ = bit_planes.shape
    first_partners, offsets = pairs
    masks, is_kept = np.empty((word_count, _PAIRS_PER_BATCH), np.uint64), np.empty(_PAIRS_PER_BATCH, np.uint64)
    stop, output_count = start + output.shape[1], 0
    while start < stop:
        while offsets[object_index + 1] <= start:
            object_index += 1
        batch_size = min(_PAIRS_PER_BATCH, min(stop, offsets[object_index + 1]) - start)
        first_partner = first_partners[object_index] + start - offsets[object_index]
        for word in range(word_count):
            differences = masks[word]
            for index in range(batch_size):
                differences[index] = 0
            for bit in range(bit_count):
                object_bits = bit_planes[bit, word, object_index]
                partner_bits = bit_planes[bit, word, first_partner : first_partner + batch_size]
                for index in range(batch_size):
                    differences[index] |= object_bits ^ partner_bits[index]
        kept_count = _compact_masks(masks, batch_size, sets, is_kept)
        for word in range(word_count):
            for index in range(kept_count):
                output[word, output_count + index] = masks[word, index]
        start, output_count = start + batch_size, output_count + kept_count
    return output_count


def filter_pairs(bit_planes: np.ndarray, pairs: ConflictPairs, pair_range: slice, sets: np.ndarray) -> np.ndarray:
    """Return the difference sets of the pairs in ``pair_range`` that contain none of ``sets``."""
    object_index = int(np.searchsorted(pairs.offsets, pair_range.start, side="right")) - 1
    output = np.empty((bit_planes.shape[1], pair_range.stop - pair_range.start), np.uint64)
    return output[:, : _filter_pairs(bit_planes, pairs, object_index, pair_range.start, output, sets)].copy()

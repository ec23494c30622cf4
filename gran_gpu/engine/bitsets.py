"""Sets of attributes as bitsets: uint64 arrays of shape (words, sets), with attribute 0 in the lowest bit."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.bitsets"]

import numpy as np

from gran_gpu.engine.cpu.bitsets import filter_masks, filter_pairs
from gran_gpu.engine.devices import get_max_tile_cells
from gran_gpu.engine.grouping import ConflictPairs
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_WORD_BITS = 64
_MAX_HOST_CELLS = 1 << 18
_STEPS_PER_TEST = 3


def count_words(attribute_count: int) -> int:
    """Return the number of words in a bitset of ``attribute_count`` attributes."""
    return max(1, -(-attribute_count // _WORD_BITS))


def estimate_subset_tests(test_count: float, word_count: int) -> WorkEstimate:
    """Estimate the work of ``test_count`` tests of whether one bitset contains another."""
    return WorkEstimate(test_count * word_count, _STEPS_PER_TEST)


def pack_bitsets(is_member: Array) -> Array:
    """Pack an (attributes, sets) array of zeros and ones into bitsets."""
    xp, (attribute_count, set_count) = get_namespace(is_member), is_member.shape
    masks = xp.zeros((count_words(attribute_count), set_count), dtype=xp.uint64, device=is_member.device)
    shifts = convert_like(np.arange(attribute_count, dtype=np.uint64)[:, None] % _WORD_BITS, is_member)
    word_fits_tile = _WORD_BITS * set_count <= get_max_tile_cells(is_member, _MAX_HOST_CELLS)
    for chunk in split_range(0, attribute_count, _WORD_BITS if word_fits_tile else 1):
        bits = xp.astype(is_member[chunk, :], xp.uint64) << shifts[chunk, :]
        masks[chunk.start // _WORD_BITS, :] |= xp.sum(bits, axis=0)
    return masks


def unpack_bitsets(masks: np.ndarray, attribute_count: int) -> np.ndarray:
    """Return whether each set contains each attribute, with shape (sets, attributes)."""
    mask_bytes = np.ascontiguousarray(masks.T, "<u8").view(np.uint8)
    return np.unpackbits(mask_bytes, axis=1, count=attribute_count, bitorder="little").view(bool)


def make_singletons(attribute_indices: list[int], attribute_count: int) -> np.ndarray:
    """Return one bitset for each of ``attribute_indices``, which contains only that attribute."""
    indices = np.array(attribute_indices, np.uint64)
    masks = np.zeros((count_words(attribute_count), len(indices)), np.uint64)
    masks[indices // _WORD_BITS, np.arange(len(indices))] = 1 << indices % _WORD_BITS
    return masks


def count_members(masks: np.ndarray) -> np.ndarray:
    """Return the number of attributes in each set."""
    return np.bitwise_count(masks).sum(axis=0, dtype=np.int64)


def remove_supersets(masks: Array, sets: np.ndarray, *, is_compiled: bool) -> Array:
    """Return the ``masks`` that contain none of ``sets``. It is fastest if the smallest sets come first."""
    if is_compiled:
        return filter_masks(masks, make_contiguous(sets))
    xp, sets, start = get_namespace(masks), convert_like(sets, masks), 0
    max_cells = get_max_tile_cells(masks, _MAX_HOST_CELLS)
    while start < sets.shape[1] and masks.shape[1]:
        stop = min(sets.shape[1], start + max(1, max_cells // masks.size))
        is_not_subset = xp.any((sets[:, start:stop, None] & ~masks[:, None, :]) != 0, axis=0)
        masks, start = xp.take(masks, xp.nonzero(xp.all(is_not_subset, axis=0))[0], axis=1), stop
    return masks


def compute_bit_planes(codes: Array) -> Array:
    """Slice (attributes, objects) ``codes`` by bit, into bitsets of shape (bits, words, objects).

    Objects ``i`` and ``j`` differ in the attributes ``OR_b (planes[b, :, i] XOR planes[b, :, j])``, so each operation
    compares 64 attributes.
    """
    xp = get_namespace(codes)
    bit_count = int(xp.max(codes)).bit_length() if codes.shape[0] else 0
    return xp.stack([pack_bitsets((codes >> bit) & 1) for bit in range(max(1, bit_count))])


def compare_bit_planes(bit_planes: Array, left_indices: Array, right_indices: Array) -> Array:
    """Return the difference set of each pair of objects: the attributes in which they differ."""
    xp, (bit_count, word_count, _) = get_namespace(bit_planes), bit_planes.shape
    masks = xp.zeros((word_count, left_indices.shape[0]), dtype=xp.uint64, device=bit_planes.device)
    for bit in range(bit_count):
        plane = bit_planes[bit, ...]
        masks |= xp.take(plane, left_indices, axis=1) ^ xp.take(plane, right_indices, axis=1)
    return masks


def find_difference_sets(
    bit_planes: Array, pairs: ConflictPairs, pair_range: slice, *, sets: np.ndarray, is_compiled: bool
) -> np.ndarray:
    """Return, on the host, the difference sets of the pairs in ``pair_range`` that contain none of ``sets``."""
    if is_compiled:
        return filter_pairs(bit_planes, pairs, pair_range, make_contiguous(sets))
    pair_indices = get_namespace(bit_planes).arange(pair_range.start, pair_range.stop, device=bit_planes.device)
    masks = compare_bit_planes(bit_planes, *pairs.get_objects(pair_indices))
    return to_host(remove_supersets(masks, sets, is_compiled=False))

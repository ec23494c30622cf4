"""Exact reducts of real tables."""

from functools import partial

import numpy as np

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, get_data_path, register_job

TABLES = {"soybean": ("soybean.arff", -1), "adult": ("adult.data.gz", -1), "letter": ("letter-recognition.data.gz", 0)}


def keep_minimal_sets(masks):
    masks, minimal_masks = masks[np.argsort(np.bitwise_count(masks), stable=True)], []
    while len(masks):
        minimal_masks.append(masks[0])
        masks = masks[masks & masks[0] != masks[0]]
    return np.array(minimal_masks, np.uint32)


def find_reducts_with_bitsets(X, y):
    """Find all reducts of a small consistent table of byte codes: difference sets in tiles, then Berge's method."""
    column_count, columns = X.shape[1], np.ascontiguousarray(X.T)
    occurs = np.zeros(1 << column_count, bool)
    for label in np.unique(y)[:-1]:
        class_columns, later_columns = columns[:, y == label], np.ascontiguousarray(columns[:, y > label])
        for start in range(0, class_columns.shape[1], 32):
            rows = class_columns[:, start : start + 32, None]
            mask_bytes = np.zeros((rows.shape[1], later_columns.shape[1], 4), np.uint8)
            for first_column in range(0, column_count, 8):
                mask_byte = np.zeros(mask_bytes.shape[:2], np.uint8)
                for column_index in reversed(range(first_column, min(column_count, first_column + 8))):
                    mask_byte += mask_byte
                    mask_byte += (rows[column_index] != later_columns[column_index]).view(np.uint8)
                mask_bytes[:, :, first_column // 8] = mask_byte
            occurs[mask_bytes.view("<u4")] = True
    bits, reducts = 1 << np.arange(column_count, dtype=np.uint32), np.zeros(1, np.uint32)
    for mask in keep_minimal_sets(np.flatnonzero(occurs).astype(np.uint32)):
        hitting = reducts[reducts & mask != 0]
        extended = (reducts[reducts & mask == 0][:, None] | bits[bits & mask != 0]).ravel()
        reducts = np.concatenate([hitting, extended[~np.any(extended[:, None] & hitting == hitting, axis=1)]])
    return {tuple(np.flatnonzero(reduct & bits).tolist()) for reduct in reducts}


def read_sample(name, target, scale):
    table = gg.read_table(get_data_path(name), target=target)
    return table if scale >= 1 else table.take(np.arange(0, len(table), round(1 / scale)))


@register_job("exact")
def build_exact_benchmarks(scale):
    mushroom = read_sample("agaricus-lepiota.data.gz", 0, scale)
    X = np.stack(
        [np.unique(column, return_inverse=True)[1] for column in mushroom._get_columns(slice(None))], axis=1
    ).astype(np.uint8)
    y = np.unique(mushroom.y, return_inverse=True)[1]
    yield Benchmark(
        "All reducts, mushroom",
        lambda: gg.all_reducts(X, y).reducts,
        [
            Baseline(
                "NumPy bit-mask search",
                lambda: find_reducts_with_bitsets(X, y),
                3,
                lambda result, baseline_result: set(result) == baseline_result,
            )
        ],
    )
    for name, (file_name, target) in TABLES.items():
        table = read_sample(file_name, target, scale)
        yield Benchmark(f"Core, {name}", partial(gg.core, table))
        yield Benchmark(f"Smallest reduct, {name}", partial(gg.minimum_reduct, table))

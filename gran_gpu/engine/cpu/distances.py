"""The distance tiles that plug into the CPU's tile loop: column by column, or by a matrix product.

Each fills a strip: an array with shape (blocks, ROWS, block width), for ``ROWS`` queries and a list of panels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.simd.blocks import (
    any_below,
    apply,
    broadcast_columns,
    broadcast_rows,
    load,
    prevent_unrolling,
    store,
)
from gran_gpu.engine.cpu.simd.emitter import Block, get_block_width
from gran_gpu.engine.cpu.sparse_rows import SparseRows, build_sparse_distances
from gran_gpu.engine.products import MIN_DISTANCE_RATIOS
from gran_gpu.engine.types import GROUP_END_NORM, GROUP_MEMBER, NOMINAL, NUMERIC, SPARSE_ROW, KernelSignature

# The queries' values for this many columns stay in the L1 cache while the references stream past.
_MAX_RUN_LENGTH = 128


class Operand(NamedTuple):
    """The queries or the references, with every array padded to whole panels."""

    panels: np.ndarray
    """Shape (panels, columns, block width)."""
    labels: np.ndarray
    """Empty unless pairs with equal labels are excluded."""
    centered_panels: np.ndarray
    """The centered columns of the plan's steps. Empty unless the distances come from a matrix product."""
    squared_norms: np.ndarray
    """Of the centered objects."""
    sparse_rows: SparseRows


class Strip(NamedTuple):
    """The blocks that pair ``ROWS`` queries with some panels of references."""

    first_query: int
    panel_indices: np.ndarray
    block_count: int
    scratch: np.ndarray
    """Room for one float64 per reference."""


class StripTotals(NamedTuple):
    """The running totals of a strip, which may still lack one numeric column.

    Adding a candidate attribute's column while a block is in registers saves a pass over the strip.
    """

    totals: np.ndarray
    last_column: int
    """-1 if the totals are complete."""
    query_panels: np.ndarray
    reference_panels: np.ndarray


type DistanceFunction = Callable[[np.ndarray, np.ndarray, Operand, Operand, Strip, np.ndarray, int, int], np.ndarray]
"""From (source, target, queries, references, strip, steps, start, stop) to the strip that holds the new totals.

It adds the steps from ``start`` to ``stop`` to the totals in ``source``, and writes to ``target`` if there are any.
"""


@inlined
def _accumulate_run(
    total: Block,
    formula: str,
    query_panel: np.ndarray,
    lane: int,
    reference_panel: np.ndarray,
    steps: np.ndarray,
    run: range,
) -> Block:
    for step in run:
        prevent_unrolling()
        column = steps[step, 0]
        operands = total, broadcast_rows(query_panel, (column, lane)), broadcast_columns(reference_panel, (column, 0))
        total = apply(formula, operands)
    return total


def build_column_distances(signature: KernelSignature) -> DistanceFunction:
    """Build the distance tile that accumulates one column at a time."""
    width, divergence = get_block_width(signature.dtype), signature.divergence
    has_groups, has_sparse_rows = (signature.max_column_type >= each for each in (GROUP_MEMBER, SPARSE_ROW))
    add_sparse_totals = build_sparse_distances(signature)
    numeric, nominal, accumulate = (f"{stage}_{signature.metric}" for stage in ("numeric", "nominal", "accumulate"))

    @inlined
    def add_steps(
        source: np.ndarray, target: np.ndarray, queries: Operand, references: Operand, strip: Strip,
        steps: np.ndarray, start: int, stop: int,
    ) -> np.ndarray:  # fmt: skip
        query_panel, lane = queries.panels[strip.first_query // width], strip.first_query % width
        # Each run of one column type has its own loop: with a branch inside, LLVM keeps the totals in memory.
        while start < stop:
            column_type, run_stop = steps[start, 1], start + 1
            if has_sparse_rows and column_type == SPARSE_ROW:
                panel_indices = strip.panel_indices[: strip.block_count]
                add_sparse_totals(
                    source, target, queries.sparse_rows, references.sparse_rows, strip.first_query, panel_indices,
                    strip.scratch,
                )  # fmt: skip
                source, start = target, run_stop
                continue
            if column_type <= NOMINAL:
                while run_stop < min(stop, start + _MAX_RUN_LENGTH) and steps[run_stop, 1] == column_type:
                    run_stop += 1
            else:
                while steps[run_stop - 1, 1] == GROUP_MEMBER:
                    run_stop += 1
            run = range(np.uint64(start), np.uint64(run_stop))
            for block in range(strip.block_count):
                cell, panel = (block, 0, 0), references.panels[strip.panel_indices[block]]
                if column_type == NUMERIC:
                    store(
                        target, cell, _accumulate_run(load(source, cell), numeric, query_panel, lane, panel, steps, run)
                    )
                elif not has_groups or column_type == NOMINAL:
                    store(
                        target, cell, _accumulate_run(load(source, cell), nominal, query_panel, lane, panel, steps, run)
                    )
                else:
                    zeros = apply("full_like", (load(source, cell), 0.0))
                    squares = _accumulate_run(zeros, "numeric_euclidean", query_panel, lane, panel, steps, run)
                    if steps[run_stop - 1, 1] == GROUP_END_NORM:
                        distances = apply("square_root", (squares,))
                    else:
                        products = _accumulate_run(zeros, "add_product", query_panel, lane, panel, steps, run)
                        distances = apply(divergence, (squares, products))
                    store(target, cell, apply(accumulate, (load(source, cell), distances)))
            source, start = target, run_stop
        return source

    return add_steps


def build_distance_loader(signature: KernelSignature) -> Callable[[StripTotals, Strip, int], Block]:
    """Build the function that gives a reduction the squared distances of one block."""
    width, numeric, finalize = (
        get_block_width(signature.dtype),
        f"numeric_{signature.metric}",
        f"finalize_{signature.metric}",
    )

    @inlined
    def load_distances(totals: StripTotals, strip: Strip, block: int) -> Block:
        total, column, query = load(totals.totals, (block, 0, 0)), totals.last_column, np.uint64(strip.first_query)
        if column >= 0:
            left = broadcast_rows(totals.query_panels, (query // np.uint64(width), column, query % np.uint64(width)))
            right = broadcast_columns(totals.reference_panels, (strip.panel_indices[np.uint64(block)], column, 0))
            total = apply(numeric, (total, left, right))
        return apply(finalize, (total,))

    return load_distances


def build_product_distances(signature: KernelSignature) -> DistanceFunction:
    """Build the distance tile that takes inner products, for a plan of one numeric subset. See `engine.products`."""
    width, min_ratio = get_block_width(signature.dtype), MIN_DISTANCE_RATIOS[signature.dtype]

    @inlined
    def add_steps(
        source: np.ndarray, target: np.ndarray, queries: Operand, references: Operand, strip: Strip,
        steps: np.ndarray, start: int, stop: int,
    ) -> np.ndarray:  # fmt: skip
        panel_index, lane = strip.first_query // width, strip.first_query % width
        centered_queries = queries.centered_panels[panel_index]
        for run_start in range(start, stop, _MAX_RUN_LENGTH):
            run = range(np.uint64(run_start), np.uint64(min(stop, run_start + _MAX_RUN_LENGTH)))
            for block in range(strip.block_count):
                products, panel = load(source, (block, 0, 0)), references.centered_panels[strip.panel_indices[block]]
                for column in run:
                    prevent_unrolling()
                    left, right = (
                        broadcast_rows(centered_queries, (column, lane)),
                        broadcast_columns(panel, (column, 0)),
                    )
                    products = apply("add_product", (products, left, right))
                store(target, (block, 0, 0), products)
            source = target
        for block in range(strip.block_count if start < stop else 0):
            reference_norms = broadcast_columns(references.squared_norms, (strip.panel_indices[block] * width,))
            norm_sums = apply("add", (broadcast_rows(queries.squared_norms, (strip.first_query,)), reference_norms))
            totals = apply("expand_square", (norm_sums, load(target, (block, 0, 0))))
            if any_below(totals, apply("multiply", (norm_sums, min_ratio))):
                zeros, panel = apply("full_like", (totals, 0.0)), references.panels[strip.panel_indices[block]]
                run = range(np.uint64(start), np.uint64(stop))
                totals = _accumulate_run(
                    zeros, "numeric_euclidean", queries.panels[panel_index], lane, panel, steps, run
                )
            store(target, (block, 0, 0), totals)
        return source

    return add_steps

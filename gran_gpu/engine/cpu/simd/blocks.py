"""The operations on blocks that kernels call. They load blocks from arrays, and compute on them with `apply`.

Each is a Numba intrinsic: it receives the argument types, and returns the signature and the code generator.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from gran_gpu.engine import formulas
from gran_gpu.engine.cpu.simd.emitter import ROWS, VECTOR_COUNT, Block, Emitter, Lowering, make_lowering
from gran_gpu.engine.cpu.simd.vectors import OPERATIONS, Vector
from gran_gpu.engine.formulas import FormulaFactory

type Definition = tuple[Signature, Lowering]


def _fuse_step(accumulate: FormulaFactory, term: FormulaFactory = lambda xp: lambda value: value) -> FormulaFactory:
    """Make one formula of a whole step, so that each difference is consumed before the next takes a register."""
    return lambda xp: lambda total, left, right: accumulate(xp)(total, term(xp)(left - right))


# These long dependency chains run interleaved over a block's vectors, so that their latencies overlap.
_INTERLEAVED_FORMULAS: dict[str, FormulaFactory] = {
    **{f"kernel_{name}": kernel.formula for name, kernel in formulas.RADIAL_FUNCTIONS.items()},
    **formulas.DIVERGENCES,
}
_FORMULAS: dict[str, FormulaFactory] = {
    **_INTERLEAVED_FORMULAS,
    **{f"numeric_{name}": _fuse_step(metric.accumulate) for name, metric in formulas.METRICS.items()},
    **{
        f"nominal_{name}": _fuse_step(metric.accumulate, formulas.mismatch) for name, metric in formulas.METRICS.items()
    },
    **{f"accumulate_{name}": metric.accumulate for name, metric in formulas.METRICS.items()},
    **{f"finalize_{name}": metric.finalize for name, metric in formulas.METRICS.items()},
    **{f"tnorm_{name}": tnorm for name, tnorm in formulas.TNORMS.items()},
    "add_product": formulas.add_product,
    "expand_square": formulas.expand_square,
    "square_root": formulas.square_root,
    "square_similarity": formulas.square_similarity,
    "add": lambda xp: lambda left, right: left + right,
    "multiply": lambda xp: lambda left, right: left * right,
    "maximum": lambda xp: xp.maximum,
    "minimum": lambda xp: xp.minimum,
    "clip": lambda xp: lambda value, minimum, maximum: xp.minimum(xp.maximum(value, minimum), maximum),
    "full_like": lambda xp: lambda template, value: value,
    # An infinite distance excludes a pair from every sum and search.
    "keep_range": lambda xp: (
        lambda total, index, start, stop: xp.where((index >= start) & (index < stop), total, math.inf)
    ),
    "keep_ascending": lambda xp: lambda total, left, right: xp.where(left < right, total, math.inf),
    "keep_unequal": lambda xp: lambda total, left, right: xp.where(left.equals(right), math.inf, total),
}


@intrinsic(prefer_literal=True)
def apply(context: Context, name: types.Type, operands: types.BaseTuple) -> Definition | None:
    """Apply the named formula to a tuple of blocks and scalars. The result has the type of the first, a block."""
    if not isinstance(name, types.StringLiteral):
        return None
    block = operands[0]

    def emit(emitter: Emitter) -> ir.Value:
        def to_vectors(value: ir.Value, value_type: types.Type) -> list[Vector]:
            if isinstance(value_type, Block):
                return emitter.unpack_block(value)
            is_integer = isinstance(value_type, types.Integer)
            lane_type = types.Integer.from_bitwidth(block.dtype.bitwidth) if is_integer else block.dtype
            return [emitter.splat(emitter.context.cast(emitter.builder, value, value_type, lane_type))] * VECTOR_COUNT

        values = cgutils.unpack_tuple(emitter.builder, emitter.arguments[1], len(operands))
        arguments, formula = map(to_vectors, values, operands), _FORMULAS[name.literal_value](OPERATIONS)
        if name.literal_value in _INTERLEAVED_FORMULAS:
            return emitter.pack_block(emitter.apply_interleaved(formula, *arguments))
        return emitter.pack_block(list(map(formula, *arguments)))

    return block(name, operands), make_lowering(block, emit)


@intrinsic
def broadcast_rows(context: Context, array: types.Array, index: types.BaseTuple) -> Definition:
    """Load consecutive values from ``array[index]`` on, one for each row of a block."""

    def emit(emitter: Emitter) -> ir.Value:
        rows = [emitter.splat(emitter.builder.load(emitter.get_address(column_offset=row))) for row in range(ROWS)]
        return emitter.pack_block([row for row in rows for _ in range(2)])

    return Block(array.dtype)(array, index), make_lowering(Block(array.dtype), emit)


@intrinsic
def broadcast_columns(context: Context, array: types.Array, index: types.BaseTuple) -> Definition:
    """Load consecutive values from ``array[index]`` on, one for each column of a block."""

    def emit(emitter: Emitter) -> ir.Value:
        halves = [emitter.load_vector(emitter.get_address(column_offset=offset)) for offset in (0, emitter.lane_count)]
        return emitter.pack_block(halves * ROWS)

    return Block(array.dtype)(array, index), make_lowering(Block(array.dtype), emit)


@intrinsic
def load(context: Context, matrix: types.Array, index: types.BaseTuple) -> Definition:
    """Load the block whose first cell is ``matrix[index]``."""

    def emit(emitter: Emitter) -> ir.Value:
        return emitter.pack_block([emitter.load_vector(address) for address in emitter.get_block_addresses()])

    return Block(matrix.dtype)(matrix, index), make_lowering(Block(matrix.dtype), emit)


@intrinsic
def store(context: Context, matrix: types.Array, index: types.BaseTuple, block: Block) -> Definition:
    """Store ``block`` with its first cell at ``matrix[index]``."""

    def emit(emitter: Emitter) -> None:
        for address, vector in zip(
            emitter.get_block_addresses(), emitter.unpack_block(emitter.arguments[2]), strict=True
        ):
            emitter.store_vector(address, vector)

    return types.void(matrix, index, block), make_lowering(block, emit)


@intrinsic
def add_to_rows(context: Context, partial_sums: types.Array, index: types.BaseTuple, block: Block) -> Definition:
    """Add each row of ``block`` to one vector of a matrix. The slow sum across that vector is `reduce_and_clear`."""

    def emit(emitter: Emitter) -> None:
        vectors = emitter.unpack_block(emitter.arguments[2])
        for row in range(ROWS):
            address = emitter.get_address(row)
            emitter.store_vector(address, emitter.load_vector(address) + vectors[2 * row] + vectors[2 * row + 1])

    return types.void(partial_sums, index, block), make_lowering(block, emit)


@intrinsic
def add_halves(context: Context, sums: Block, terms: Block) -> Definition:
    """Add both vectors of each row of ``terms`` to the first one of ``sums``, so that the sums take few registers."""

    def emit(emitter: Emitter) -> ir.Value:
        vectors, term_vectors = map(emitter.unpack_block, emitter.arguments)
        for index in range(0, VECTOR_COUNT, 2):
            vectors[index] = vectors[index] + term_vectors[index] + term_vectors[index + 1]
        return emitter.pack_block(vectors)

    return sums(sums, terms), make_lowering(sums, emit)


@intrinsic
def add_to_columns(context: Context, totals: types.Array, index: types.BaseTuple, block: Block) -> Definition:
    """Add each column of ``block`` to consecutive float64 ``totals``."""

    def emit(emitter: Emitter) -> None:
        vectors = emitter.unpack_block(emitter.arguments[2])
        for half in (0, 1):
            address = emitter.get_address(column_offset=half * block.lane_count)
            total = reduce(Vector.__add__, vectors[half::2])
            widened = total.wrap(emitter.builder.fpext(total.value, total.make_type(ir.DoubleType())))
            emitter.store_vector(address, emitter.load_vector(address) + widened)

    return types.void(totals, index, block), make_lowering(block, emit)


@intrinsic
def reduce_and_clear(context: Context, partial_sums: types.Array, index: types.BaseTuple) -> Definition:
    """Return the sum of the vector at ``partial_sums[index]``, and set that vector to 0."""

    def emit(emitter: Emitter) -> ir.Value:
        total = emitter.load_vector(address := emitter.get_address())
        emitter.store_vector(address, total.broadcast(0.0))
        return emitter.builder.extract_element(emitter.reduce_lanes(Vector.__add__, total).value, ir.IntType(32)(0))

    return partial_sums.dtype(partial_sums, index), make_lowering(Block(partial_sums.dtype), emit)


@intrinsic
def broadcast_row_minima(context: Context, block: Block) -> Definition:
    """Fill each row of ``block`` with its minimum."""

    def emit(emitter: Emitter) -> ir.Value:
        vectors, rows = emitter.unpack_block(emitter.arguments[0]), []
        for row in range(ROWS):
            minimum = emitter.reduce_lanes(OPERATIONS.minimum, OPERATIONS.minimum(*vectors[2 * row : 2 * row + 2]))
            rows += [minimum, minimum]
        return emitter.pack_block(rows)

    return block(block), make_lowering(block, emit)


def _define_any(compare: Callable[[Vector, Vector], Vector]) -> Callable[..., bool]:
    @intrinsic
    def compare_any(context: Context, left: Block, right: Block) -> Definition:
        """Return whether the comparison holds in any cell."""

        def emit(emitter: Emitter) -> ir.Value:
            results = map(compare, *map(emitter.unpack_block, emitter.arguments))
            mask = reduce(emitter.builder.or_, [result.value for result in results])
            bits = emitter.builder.bitcast(mask, ir.IntType(left.lane_count))
            return emitter.builder.icmp_unsigned("!=", bits, bits.type(0))

        return types.boolean(left, right), make_lowering(left, emit)

    return compare_any


def _define_lane_masks(compare: Callable[[Vector, Vector], Vector]) -> Callable[..., tuple[int, ...]]:
    @intrinsic
    def compare_lanes(context: Context, left: Block, right: Block) -> Definition:
        """Return one integer per row, whose bit ``c`` is set if the comparison holds in column ``c``."""

        def emit(emitter: Emitter) -> ir.Value:
            builder, results = emitter.builder, list(map(compare, *map(emitter.unpack_block, emitter.arguments)))
            rows = [emitter.concatenate(results[2 * row : 2 * row + 2]) for row in range(ROWS)]
            masks = [builder.bitcast(row.value, ir.IntType(2 * left.lane_count)) for row in rows]
            return cgutils.pack_array(builder, [builder.zext(mask, ir.IntType(64)) for mask in masks])

        return types.UniTuple(types.int64, ROWS)(left, right), make_lowering(left, emit)

    return compare_lanes


any_below, any_at_most = _define_any(Vector.__lt__), _define_any(Vector.__le__)
find_lanes_below, find_lanes_at_most = _define_lane_masks(Vector.__lt__), _define_lane_masks(Vector.__le__)


@intrinsic
def prevent_unrolling(context: Context) -> Definition:
    """Emit an empty call. LLVM does not unroll the loop around it, which would leave too few registers."""

    def emit(emitter: Emitter) -> None:
        emitter.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), make_lowering(Block(types.float64), emit)

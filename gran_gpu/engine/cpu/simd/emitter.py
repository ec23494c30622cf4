"""A Numba type for a block of pairs in registers, `ROWS` rows of two SIMD vectors, and its code generation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import models, register_model
from numpy.typing import DTypeLike

from gran_gpu.engine.cpu.simd.vectors import Vector
from gran_gpu.engine.formulas import Formula

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
ROWS = 4
"""Eight independent vectors hide the latency of a multiply-add."""
VECTOR_COUNT = 2 * ROWS

type Lowering = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]


def get_block_width(dtype: DTypeLike) -> int:
    """Return the number of columns in a block."""
    return 2 * VECTOR_BYTES // np.dtype(dtype).itemsize


class Block(types.Type):
    """The Numba type of a block."""

    def __init__(self, dtype: types.Number) -> None:
        self.dtype, self.lane_count = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Block({dtype})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, block: Block) -> None:
        vector_type = ir.VectorType(manager.lookup(block.dtype).get_value_type(), block.lane_count)
        super().__init__(manager, block, ir.ArrayType(vector_type, VECTOR_COUNT))


class Emitter:
    """Emits the instructions of one call of an intrinsic."""

    def __init__(
        self,
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
        block: Block,
    ) -> None:
        self.context, self.builder, self.lane_count = context, builder, block.lane_count
        self.argument_types, self.arguments = signature.args, values

    def unpack_block(self, block: ir.Value) -> list[Vector]:
        return [Vector(self.builder, self.builder.extract_value(block, index)) for index in range(VECTOR_COUNT)]

    def pack_block(self, vectors: Sequence[Vector]) -> ir.Value:
        return cgutils.pack_array(self.builder, [vector.value for vector in vectors])

    def concatenate(self, vectors: Sequence[Vector]) -> Vector:
        """Join a power of two of vectors into one long vector."""
        if len(vectors) == 1:
            return vectors[0]
        left, right = self.concatenate(vectors[: len(vectors) // 2]), self.concatenate(vectors[len(vectors) // 2 :])
        return self.shuffle(left, right, range(2 * left.value.type.count))

    def shuffle(self, left: Vector, right: Vector, lanes: Sequence[int]) -> Vector:
        indices = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
        return left.wrap(self.builder.shuffle_vector(left.value, right.value, indices))

    def reduce_lanes(self, combine: Formula, vector: Vector) -> Vector:
        """Combine all lanes of ``vector``, into each lane."""
        for bit in range(self.lane_count.bit_length() - 1):
            vector = combine(
                vector, self.shuffle(vector, vector, [lane ^ (1 << bit) for lane in range(self.lane_count)])
            )
        return vector

    def apply_interleaved(self, formula: Formula, *operands: Sequence[Vector]) -> list[Vector]:
        """Run a formula once on whole blocks as long vectors, which LLVM splits back into registers."""
        result, size = formula(*map(self.concatenate, operands)), self.lane_count
        return [self.shuffle(result, result, range(index * size, (index + 1) * size)) for index in range(VECTOR_COUNT)]

    def splat(self, scalar: ir.Value) -> Vector:
        undefined = ir.VectorType(scalar.type, self.lane_count)(ir.Undefined)
        vector = Vector(self.builder, self.builder.insert_element(undefined, scalar, ir.IntType(32)(0)))
        return self.shuffle(vector, vector, [0] * self.lane_count)

    def get_address(self, row_offset: int = 0, column_offset: int = 0) -> ir.Value:
        """Return the address of ``array[index]``, the first two arguments, offset along the last two axes."""
        context, builder, (array_type, index_type, *_) = self.context, self.builder, self.argument_types
        components = zip(cgutils.unpack_tuple(builder, self.arguments[1]), index_type, strict=True)
        index = [context.cast(builder, value, value_type, types.intp) for value, value_type in components]
        for axis, offset in ((-2, row_offset), (-1, column_offset)):
            if offset:
                index[axis] = builder.add(index[axis], index[axis].type(offset))
        array = context.make_array(array_type)(context, builder, self.arguments[0])
        return cgutils.get_item_pointer(context, builder, array_type, array, index)

    def get_block_addresses(self) -> list[ir.Value]:
        """Return the address of each vector of the block whose first cell is ``array[index]``."""
        return [self.get_address(row, half * self.lane_count) for row in range(ROWS) for half in (0, 1)]

    def load_vector(self, address: ir.Value) -> Vector:
        """Load from the array that is the first argument."""
        element_type = self.context.get_value_type(self.argument_types[0].dtype)
        pointer = self.builder.bitcast(address, ir.VectorType(element_type, self.lane_count).as_pointer())
        return Vector(self.builder, self.builder.load(pointer, align=4))

    def store_vector(self, address: ir.Value, vector: Vector) -> None:
        self.builder.store(vector.value, self.builder.bitcast(address, vector.value.type.as_pointer()), align=4)


def make_lowering(block: Block, emit: Callable[[Emitter], ir.Value | None]) -> Lowering:
    """Wrap ``emit`` as the code generator that Numba's ``intrinsic`` expects."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
    ) -> ir.Value:
        result = emit(Emitter(context, builder, signature, values, block))
        return context.get_dummy_value() if result is None else result

    return lower

"""The doubles of CuPy's functions. Each has the real one's signature, and NumPy's behavior except as written here."""

import inspect
import math
from functools import wraps

import cupy
import numpy as np

from tests.cuda.double import arrays, cuda
from tests.cuda.double.arrays import ndarray, run_operation, wrap
from tests.cuda.double.machine import Allocation, machine

_CREATION_FUNCTIONS = {"arange", "eye", "full", "identity", "linspace", "ones", "tri", "tril_indices", "triu_indices"}
_HOST_FUNCTIONS = {"can_cast", "isdtype", "isscalar", "ndim", "result_type", "shape", "size"}
_POISON_BYTE = 0xC0
_CUB_BLOCKS_PER_MULTIPROCESSOR = 2
_CUB_SHARED_MEMORY_BINS = 256


def _convert(source, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    order = order or "K"
    if isinstance(source, ndarray):
        if source.device != cuda.Device():
            source, copy = source.copy("K"), None
        converted = np.array(source._values, dtype, copy=copy, order=order, ndmin=ndmin)
        return source if converted is source._values else wrap(machine.record_launch("copy", converted))
    if isinstance(source, list | tuple) and source and all(isinstance(item, ndarray) for item in source):
        return run_operation("stack", np.array, source, dtype)
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    values = np.array(source, dtype, order=order, ndmin=ndmin)
    array = wrap(values if values.flags.forc else values.copy())
    machine.counters.host_to_device_bytes += array.nbytes
    machine.counters.pinned_bytes = max(machine.counters.pinned_bytes, array.nbytes)
    return array


def _convert_if_needed(source, dtype=None, order=None, *, copy=None, blocking=False):
    return _convert(source, dtype, copy, order)


def _download(source, stream=None, order="C", out=None, *, blocking=True):
    return source.get(order=order, out=out) if isinstance(source, ndarray) else np.asarray(source, order=order)


def _allocate(shape, dtype, order):
    """Claim device memory before host memory, so that a huge request raises OutOfMemoryError."""
    shape, dtype = tuple(map(int, shape)) if isinstance(shape, list | tuple) else (int(shape),), np.dtype(dtype)
    allocation = Allocation(math.prod(shape) * dtype.itemsize)
    return wrap(np.zeros(shape, dtype, order), allocation)


def _create_zeros(shape, dtype=float, order="C"):
    array = _allocate(shape, dtype, order)
    machine.record_launch("zeros", array._values)
    return array


def _create_poisoned(shape, dtype=float, order="C"):
    array = _allocate(shape, dtype, order)
    if array.dtype.kind in "fcb":
        array._values.fill(np.nan)
    else:
        array._values.reshape(-1, order="A").view(np.uint8).fill(_POISON_BYTE)
    return array


def _create_poisoned_like(prototype, dtype=None, order="K", subok=None, shape=None):
    is_fortran = order == "F" or (order != "C" and prototype.flags.fnc)
    shape, dtype = prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype
    return _create_poisoned(shape, dtype, "F" if is_fortran else "C")


def _fill_like(fill_value):
    def create(prototype, *arguments, **options):
        return _create_full_like(prototype, fill_value, *arguments, **options)

    return create


def _create_full_like(prototype, fill_value, *arguments, **options):
    """Like CuPy's, this allocates on the current device, wherever ``prototype`` is."""
    array = _create_poisoned_like(prototype, *arguments, **options)
    array[...] = fill_value
    return array


def _count_bins(x, weights=None, minlength=None):
    if x.dtype.kind == "f":
        raise TypeError("x must be int array")

    def count(indices, weights):
        if weights is not None and weights.shape == indices.shape:
            indices, weights = arrays.shuffle_updates(indices, weights)
        counts = np.bincount(indices.astype(np.int64), weights, minlength or 0)
        if weights is None and indices.size and len(counts) > _CUB_SHARED_MEMORY_BINS:
            # CUB keeps one histogram per block. The number of blocks is an estimate.
            Allocation(counts.nbytes * _CUB_BLOCKS_PER_MULTIPROCESSOR * machine.get_gpu().multiprocessor_count)
        return counts if indices.size else counts.astype(np.intp)

    return run_operation("bincount", count, x, weights)


def _find_unique(ar, return_index=False, return_inverse=False, return_counts=False, axis=None, *, equal_nan=True):
    if axis is not None and (row_count := ar.shape[axis]):
        machine.synchronize("unique", row_count * row_count.bit_length())  # a quicksort in Python
    options = (return_index, return_inverse, return_counts, axis)
    return run_operation("unique", np.unique, _convert_if_needed(ar), *options, equal_nan=equal_nan)


def _sort_by_keys(keys):
    if keys.ndim > 2:  # a tuple raises AttributeError here, as in CuPy
        raise NotImplementedError("Keys with the rank of three or more is not supported in lexsort")
    return run_operation("lexsort", np.lexsort, keys)


def _create_sort(function):
    def sort(a, axis=-1, kind=None, *, descending=False):
        if descending:
            raise TypeError("CuPy 14.2, which the package supports, has no descending=.")
        options = {"axis": axis, "kind": kind}
        arrays.validate_sort_kind(options)
        return run_operation(function.__name__, function, a, **options)

    return sort


def _take_along_axis(a, indices, axis):
    def take_wrapped(values, indices):
        return np.take_along_axis(values, indices % (values.size if axis is None else values.shape[axis] or 1), axis)

    return run_operation("take_along_axis", take_wrapped, a, indices)


def _select(condition, x=None, y=None):
    if x is None and y is None:
        return condition.nonzero()
    return run_operation("where", np.where, condition.astype(bool, copy=False), x, y)


def _repeat(a, repeats, axis=None):
    if isinstance(repeats, ndarray):
        machine.synchronize("repeat")
    return run_operation("repeat", np.repeat, a, repeats, axis)


def _return_nan_on_failure(function):
    """CuPy does not check cuSOLVER's status, so a singular or indefinite matrix gives NaN, not LinAlgError."""

    @wraps(function)
    def compute(matrix, *right_sides):
        if right_sides and right_sides[0].ndim > 1 and matrix.shape[:-1] != right_sides[0].shape[:-1]:
            raise ValueError("a must have (..., M, M) shape and b must have (..., M, K) for multidimensional b")
        try:
            return function(matrix, *right_sides)
        except np.linalg.LinAlgError:
            if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
                raise
            if matrix.ndim > 2 and not right_sides:
                return np.stack([compute(each) for each in matrix])
            return np.full_like(
                function(np.zeros_like(matrix) + np.eye(matrix.shape[-1], dtype=bool), *right_sides), np.nan
            )

    return compute


def _imitate(name, function):
    def run(*arguments, **options):
        first = arguments[0] if arguments else None
        is_sequence = isinstance(first, list | tuple) and all(isinstance(item, ndarray) for item in first)
        is_exempt = name in _CREATION_FUNCTIONS or name in _HOST_FUNCTIONS or name == "einsum"
        if not (is_exempt or is_sequence or isinstance(first, ndarray)):
            raise TypeError(f"cupy.{name} needs a device array, not {type(first)}")
        return run_operation(name, function, *arguments, **options)

    return run


def _enforce_signature(real, implementation):
    try:
        signature = inspect.signature(real)
    except ValueError:  # a Cython function
        return implementation

    def call(*arguments, **options):
        signature.bind(*arguments, **options)
        return implementation(*arguments, **options)

    call.__signature__, call.__name__ = signature, real.__name__
    return call


_IMPLEMENTATIONS = {
    "argsort": _create_sort(np.argsort),
    "array": _convert,
    "asanyarray": _convert_if_needed,
    "asarray": _convert_if_needed,
    "asnumpy": _download,
    "bincount": _count_bins,
    "copy": lambda a, order="K": a.copy(order),
    "eigh": _imitate("eigh", lambda a, UPLO="L": tuple(np.linalg.eigh(a, UPLO))),
    "empty": _create_poisoned,
    "empty_like": _create_poisoned_like,
    "full_like": _create_full_like,
    "get_array_module": lambda *values: cupy if any(isinstance(value, ndarray) for value in values) else np,
    "get_default_memory_pool": cuda.MemoryPool,
    "is_available": lambda: True,
    "lexsort": _sort_by_keys,
    "ones_like": _fill_like(1),
    "repeat": _repeat,
    "sort": _create_sort(np.sort),
    "take": arrays.take,
    "take_along_axis": _take_along_axis,
    "unique": _find_unique,
    "where": _select,
    "zeros": _create_zeros,
    "zeros_like": _fill_like(0),
    **{name: _imitate(name, _return_nan_on_failure(getattr(np.linalg, name))) for name in ("cholesky", "inv", "solve")},
}


def create_members(module, numpy_module):
    """Return the doubles of the public functions of the real ``module``. The others need a driver, and so raise."""
    members = {}
    for name, real in vars(module).items():
        counterpart = vars(numpy_module).get(name)
        if name.startswith("_") or real is counterpart or isinstance(real, type) or not callable(real):
            continue
        if name in _IMPLEMENTATIONS:
            members[name] = _enforce_signature(real, _IMPLEMENTATIONS[name])
        elif isinstance(real, cupy.ufunc) and counterpart is not None:
            members[name] = arrays.ufunc(real, counterpart)
        elif counterpart is not None:
            members[name] = _enforce_signature(real, _imitate(name, counterpart))
    return members

"""The doubles of ``cupy.ndarray`` and ``cupy.ufunc``. NumPy computes every result, under CuPy's restrictions."""

import re
from functools import cache

import cupy
import numpy as np

from tests.cuda.double.cuda import Device
from tests.cuda.double.machine import Allocation, machine

_REAL_NDARRAY = cupy.ndarray
_SUPPORTED_DTYPES = "?bBhHiIlLqQefdFD"
_ATOMIC_DTYPES = {
    "add": ("int32", "int64", "uint32", "uint64", "float16", "float32", "float64"),
    "subtract": ("int32", "uint32"),
    **dict.fromkeys(("minimum", "maximum"), ("int32", "int64", "uint32", "uint64", "float32", "float64")),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), ("int32", "int64", "uint32", "uint64")),
}
# These return a view where they can, and CuPy then launches nothing and accepts an array of any device.
_VIEW_OPERATIONS = {
    *("atleast_1d", "atleast_2d", "broadcast_arrays", "broadcast_to", "diagonal", "expand_dims", "flip", "moveaxis"),
    *("matrix_transpose", "ndim", "ravel", "reshape", "result_type", "shape", "size", "squeeze", "swapaxes"),
    *("transpose", "view", "can_cast", "split", "array_split"),
}
# The size of these results depends on the data, so the host waits for it.
_SYNCHRONIZATION_COUNTS = {
    **dict.fromkeys(("argwhere", "compress", "extract", "flatnonzero", "nonzero", "setdiff1d", "unique_values"), 1),
    **dict.fromkeys(("bincount", "unique", "unique_all", "unique_counts", "unique_inverse"), 2),
}


def validate_dtype(dtype):
    if np.dtype(dtype).char not in _SUPPORTED_DTYPES:
        raise ValueError(f"Unsupported dtype {np.dtype(dtype)}")


def wrap(values, allocation=None):
    """Return a device array that holds the NumPy array ``values``, by default in new memory on the current GPU."""
    array = object.__new__(ndarray)
    array._values = np.asarray(values)
    validate_dtype(array.dtype)
    array._allocation = allocation or Allocation(array.nbytes)
    return array


def upload(values):
    values = np.array(values, order="C")
    machine.counters.host_to_device_bytes += values.nbytes
    return wrap(values)


def check_device(array):
    # With peer access, CuPy would warn and run slowly instead.
    if array._allocation.device_id != machine.current.device_id:
        raise ValueError(
            f"The device where the array resides ({array._allocation.device_id}) is different from the current device "
            f"({machine.current.device_id}). Peer access is unavailable between these devices."
        )


def unwrap(value, operands):
    """Replace the device arrays in ``value`` by NumPy's, and append them to ``operands``."""
    if isinstance(value, ndarray):
        operands.append(value)
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(unwrap(item, operands) for item in value)
    return value


def _wrap_result(result, operands):
    if isinstance(result, list | tuple):
        items = [_wrap_result(item, operands) for item in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for operand in operands:
        if result is operand._values:
            return operand
    allocations = (operand._allocation for operand in operands if np.may_share_memory(result, operand._values))
    return wrap(result, next(allocations, None))


def _is_view(result, operands):
    if isinstance(result, np.ndarray):
        return not result.size or any(np.may_share_memory(result, operand._values) for operand in operands)
    return True


def _flush_subnormals(result):
    """CuPy compiles its kernels with ``-ftz=true``, which affects only float32."""
    if isinstance(result, np.ndarray) and result.dtype == np.float32:
        result[np.abs(result) < np.finfo(np.float32).smallest_normal] *= 0


def run_operation(name, function, /, *arguments, **options):
    """Apply the NumPy ``function`` to device arrays, as the CuPy operation ``name``."""
    operands = []
    arguments = unwrap(arguments, operands)
    options = {key: unwrap(value, operands) for key, value in options.items()}
    with np.errstate(all="ignore"):  # a GPU reports no floating-point errors
        result = function(*arguments, **options)
    if isinstance(function, np.ufunc) and function is not np.matmul:
        _flush_subnormals(result)
    is_unchanged = name in ("astype", "ascontiguousarray") and result is arguments[0]
    if not (is_unchanged or (name in _VIEW_OPERATIONS and _is_view(result, operands))):
        for operand in operands:
            check_device(operand)
        result = machine.record_launch(name, result)
        if name in _SYNCHRONIZATION_COUNTS:
            machine.synchronize(name, _SYNCHRONIZATION_COUNTS[name])
    return _wrap_result(result, operands)


def _is_index_array(item):
    return isinstance(item, np.ndarray)


def _prepare_index(array, key):
    """Convert ``key`` for NumPy. Host index arrays are uploaded, and integer ones wrap around instead of raising."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, list | np.ndarray):
            item = upload(item if np.size(item) or isinstance(item, np.ndarray) else np.array(item, np.int64))
        if isinstance(item, ndarray):
            check_device(item)
            item = item._values
        elif isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            item = slice(*(int(bound) if isinstance(bound, ndarray) else bound for bound in bounds))
        items.append(item)
    if not any(map(_is_index_array, items)):
        return tuple(items), None
    check_device(array)
    is_mask = [_is_index_array(item) and item.dtype == bool for item in items]
    axis_counts = [
        item.ndim if mask else int(item is not None and item is not ...)
        for item, mask in zip(items, is_mask, strict=True)
    ]
    axis, index_axes = 0, []
    for position, item in enumerate(items):
        if is_mask[position]:
            machine.synchronize("boolean mask")
        elif _is_index_array(item):
            if item.dtype.kind not in "iu":
                raise IndexError("arrays used as indices must be of integer or boolean type")
            items[position] = np.asarray(item.astype(np.int64) % max(1, array.shape[axis]))
            index_axes.append(axis)
        axis += array.ndim - sum(axis_counts) if item is ... else axis_counts[position]
    return tuple(items), index_axes


def _assign_in_reverse(target, index, values):
    """Let the first of several writes to one element win. In NumPy the last wins, and on a GPU any may."""
    positions = np.arange(target.size).reshape(target.shape)[index]
    converted = np.empty(np.shape(positions), target.dtype)
    converted[...] = values
    target.flat[np.ravel(positions)[::-1]] = converted.ravel()[::-1]


def shuffle_updates(positions, values):
    """Reorder atomic updates differently in each call, as a GPU's scheduler does."""
    order = machine.random.permutation(len(positions))
    return positions[order], values[order]


def take(a, indices, axis=None, out=None):
    if not isinstance(indices, ndarray):
        indices = indices if np.isscalar(indices) else upload(np.asarray(indices, np.int64))
    elif indices.dtype.kind not in "iu":
        raise TypeError(f"take needs integer indices, not {indices.dtype}")

    def take_wrapped(values, indices, out):
        return np.take(values, np.asarray(indices, np.int64), axis, out, mode="wrap")

    return run_operation("take", take_wrapped, a, indices, out)


@cache
def _get_method_keywords(name):
    """Cython methods have no signature, but their docstrings start with one."""
    parameters = getattr(_REAL_NDARRAY, name).__doc__.partition("(")[2].partition("\n")[0]
    return set(re.findall(r"(\w+)(?:=[^,]*)?[,)]", parameters))


class ndarray:
    """A device array. It has no ``__index__``, and never converts to NumPy implicitly."""

    __module__ = "cupy"
    __slots__ = ("__weakref__", "_allocation", "_values")
    __array_priority__ = 100
    __hash__ = None

    def __class_getitem__(cls, parameters):
        return cls

    @property
    def device(self):
        return Device(self._allocation.device_id)

    @property
    def T(self):
        return wrap(self._values.T, self._allocation)

    @property
    def mT(self):
        return wrap(self._values.mT, self._allocation)

    take = take

    def get(self, stream=None, order="C", out=None, blocking=True):
        machine.synchronize("get")
        machine.counters.device_to_host_bytes += self.nbytes
        if out is None:
            return self._values.copy(order)
        np.copyto(out, self._values, casting="no")
        return out

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray):
            raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
        if arr.dtype != self.dtype:
            raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        machine.counters.host_to_device_bytes += arr.nbytes
        self._values[...] = arr

    def copy(self, order="C"):
        """Copy to the current device, from any device."""
        if self._allocation.device_id != machine.current.device_id:
            machine.counters.device_to_device_bytes += self.nbytes
        return wrap(machine.record_launch("copy", self._values.copy(order)))

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __getitem__(self, key):
        index, index_axes = _prepare_index(self, key)
        if index_axes is None:
            # An ellipsis makes NumPy return a view of one element, not a scalar.
            return wrap(self._values[index if any(item is ... for item in index) else (*index, ...)], self._allocation)
        return wrap(machine.record_launch("getitem", np.array(self._values[index], order="C")))

    def __setitem__(self, key, value):
        index, index_axes = _prepare_index(self, key)
        if isinstance(value, list | tuple):
            raise TypeError(f"Unsupported type {type(value)}")

        def assign(target, values):
            if index_axes:
                _assign_in_reverse(target, index, values)
            else:
                target[index] = values

        run_operation("setitem", assign, self, value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self.get())

    def __str__(self):
        return str(self.get())

    def __format__(self, format_spec):
        return format(self.get(), format_spec)

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __reduce__(self):
        return upload, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, function, method, *inputs, **options):
        if not hasattr(cupy, function.__name__):
            return NotImplemented
        # NumPy passes the scalar of `scalar < array` as a 0-d array.
        inputs = [each[()] if isinstance(each, np.ndarray) and not each.ndim else each for each in inputs]
        return getattr(getattr(cupy, function.__name__), method)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        module = cupy.linalg if function.__module__ == "numpy.linalg" else cupy
        counterpart = getattr(module, function.__name__, function)
        if counterpart is function or any(each is not ndarray for each in types):
            return NotImplemented
        return counterpart(*arguments, **options)


def _define_attribute(name):
    setattr(ndarray, name, property(lambda self: getattr(self._values, name)))


def _define_method(name):
    def method(self, *arguments, **options):
        if name != "view" and (unknown := options.keys() - _get_method_keywords(name)):
            raise TypeError(f"{name}() got an unexpected keyword argument {unknown.pop()!r}")
        if name.endswith("sort"):
            validate_sort_kind(options)
        return run_operation(name, getattr(np.ndarray, name), self, *arguments, **options)

    setattr(ndarray, name, method)


def validate_sort_kind(options):
    """CuPy has one sort, which is stable."""
    if options.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    options["kind"] = "stable"


def _define_operator(operator_name, function):
    def apply(*operands, **options):
        if not all(isinstance(each, ndarray | np.ndarray | np.generic | int | float | complex) for each in operands):
            if operator_name in ("eq", "ne") and not any(isinstance(each, list | tuple) for each in operands):
                return NotImplemented
            raise TypeError(f"Unsupported type among {[type(each) for each in operands]}")
        return run_operation(function.__name__, function, *operands, **options)

    setattr(ndarray, f"__{operator_name}__", lambda *operands: apply(*operands))
    if hasattr(_REAL_NDARRAY, f"__r{operator_name}__"):
        setattr(ndarray, f"__r{operator_name}__", lambda self, other: apply(other, self))
    if hasattr(_REAL_NDARRAY, f"__i{operator_name}__"):
        setattr(ndarray, f"__i{operator_name}__", lambda self, other: apply(self, other, out=self))


for _name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
    _define_attribute(_name)
for _name in (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "astype", "clip", "conj", "cumprod", "cumsum"),
    *("diagonal", "dot", "fill", "flatten", "max", "mean", "min", "nonzero", "partition", "prod", "ravel", "repeat"),
    *("reshape", "round", "searchsorted", "sort", "squeeze", "std", "sum", "swapaxes", "trace", "transpose", "var"),
    "view",
):
    _define_method(_name)
for _name, _function in {
    "abs": np.absolute, "add": np.add, "and": np.bitwise_and, "divmod": np.divmod, "eq": np.equal,
    "floordiv": np.floor_divide, "ge": np.greater_equal, "gt": np.greater, "invert": np.invert, "le": np.less_equal,
    "lshift": np.left_shift, "lt": np.less, "matmul": np.matmul, "mod": np.remainder, "mul": np.multiply,
    "ne": np.not_equal, "neg": np.negative, "or": np.bitwise_or, "pos": np.positive, "pow": np.power,
    "rshift": np.right_shift, "sub": np.subtract, "truediv": np.divide, "xor": np.bitwise_xor,
}.items():  # fmt: skip
    _define_operator(_name, _function)


class ufunc(cupy.ufunc):
    """An elementwise function. It keeps the real one's C++ routines, which ``cupyx.jit`` inlines into kernels."""

    def __init__(self, real, function):
        super().__init__(real.name, real.nin, real.nout, real._ops, real._preamble)
        self._function, self._name = function, function.__name__

    def __call__(self, *arguments, **options):
        if unknown := options.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown}")
        if any(isinstance(argument, list | tuple) for argument in arguments):
            raise TypeError("Unsupported type <class 'list'>")
        return run_operation(self._name, self._function, *arguments, **options)

    def _run_method(self, method, supported_names, arguments, options):
        if self._name not in supported_names:
            raise NotImplementedError(f"`{self.name}.{method}` is not supported yet")
        return run_operation(f"{self._name}.{method}", getattr(self._function, method), *arguments, **options)

    def outer(self, *arguments, **options):
        return self._run_method("outer", (self._name,), arguments, options)

    def reduce(self, *arguments, **options):
        return self._run_method("reduce", ("add", "multiply", "minimum", "maximum"), arguments, options)

    def accumulate(self, *arguments, **options):
        return self._run_method("accumulate", ("add", "multiply"), arguments, options)

    def reduceat(self, *arguments, **options):
        return self._run_method("reduceat", ("add",), arguments, options)

    def at(self, a, indices, b=None):
        if self._name not in _ATOMIC_DTYPES:
            raise NotImplementedError(f"`{self.name}.at` is not supported yet")
        if a.dtype.name not in _ATOMIC_DTYPES[self._name]:
            raise TypeError(f"cupy.{self._name}.at only supports {', '.join(_ATOMIC_DTYPES[self._name])} as data type")
        index, _ = _prepare_index(a, indices)

        def update(target, values):
            values = np.asarray(values).astype(target.dtype, copy=False)
            if self._name in ("minimum", "maximum") and target.dtype.kind == "f":
                # CuPy's atomicMin and atomicMax call fminf and fmaxf, which round to float32 and drop NaN.
                (np.fmin if self._name == "minimum" else np.fmax).at(target, index, values)
                target[index] = target[index].astype(np.float32)
            else:
                positions = np.arange(target.size).reshape(target.shape)[index]
                positions, values = shuffle_updates(
                    np.ravel(positions), np.broadcast_to(values, np.shape(positions)).ravel()
                )
                self._function.at(target, np.unravel_index(positions, target.shape), values)
            return target

        run_operation(f"{self._name}.at", update, a, b)

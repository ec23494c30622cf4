"""The GPU benchmarks' baselines in PyTorch and KeOps. Each takes CuPy or NumPy arrays, and returns host values."""

from functools import cache

WIDTH = 0.3
_RATE = -0.5 / WIDTH**2
_ROWS_PER_CHUNK = 20_000


def _to_tensor(array):
    import torch

    return torch.from_dlpack(array)


def _compute_squared_distances(left, right):
    """Go column by column, which lets torch.compile fuse the whole formula into one kernel."""
    return sum((x[:, None] - y[None, :]) ** 2 for x, y in zip(left, right, strict=True))


@cache
def _compile_formulas():
    import torch

    def compute_similarities(left, right):
        return torch.exp(_compute_squared_distances(left, right) * _RATE)

    formulas = {
        "sums": lambda left, right: compute_similarities(left, right).sum(1),
        "nearest": lambda left, right: _compute_squared_distances(left, right).amin(1),
        "store": compute_similarities,
        "compose": lambda left, right: torch.minimum(left[:, None, :], right[None, :, :]).amax(2),
    }
    return {name: torch.compile(formula, dynamic=False) for name, formula in formulas.items()}


def _reduce_with_torch(name, queries, references):
    import torch

    formula, columns = _compile_formulas()[name], references.T.contiguous()
    return torch.cat([formula(chunk.T.contiguous(), columns) for chunk in queries.split(_ROWS_PER_CHUNK)])


def _build_keops_distances(queries, references):
    from pykeops.torch import LazyTensor

    return ((LazyTensor(queries[:, None, :]) - LazyTensor(references[None, :, :])) ** 2).sum(-1)


def _reduce_with_keops(name, queries, references):
    squared_distances = _build_keops_distances(queries, references)
    return (squared_distances * _RATE).exp().sum(1) if name == "sums" else squared_distances.min(1)


_REDUCERS = {"torch.compile": _reduce_with_torch, "KeOps": _reduce_with_keops}


def compute_granulation(library, X):
    X = _to_tensor(X)
    return float(_REDUCERS[library]("sums", X, X).double().mean()) / len(X)


def compute_dependency(library, X):
    """The fuzzy dependency of two classes, which are the halves of ``X``."""
    halves = _to_tensor(X).chunk(2)
    nearest = [_REDUCERS[library]("nearest", *order) for order in (halves, halves[::-1])]
    return sum(float((1 - (squared * _RATE).exp()).double().sum()) for squared in nearest) / len(X)


def compute_dense_corner(X):
    columns = _to_tensor(X).T.contiguous()
    return _compile_formulas()["store"](columns, columns)[-1, :99].cpu().numpy()


def compose_with_torch(R):
    import torch

    left, right = _to_tensor(R), _to_tensor(R).T.contiguous()
    return torch.cat([_compile_formulas()["compose"](chunk, right) for chunk in left.split(64)])[-1, :99].cpu().numpy()


def find_neighbors_with_keops(X, neighbor_count):
    """Return the distance to each row's last neighbor. The first of a search is the row itself."""
    X = _to_tensor(X)
    return _build_keops_distances(X, X).Kmin(neighbor_count + 1, dim=1)[:, -1].sqrt().cpu().numpy()


def find_neighbors_with_torch(X, neighbor_count):
    import torch

    X = _to_tensor(X)
    chunks = [torch.cdist(chunk, X).topk(neighbor_count + 1, largest=False).values[:, -1] for chunk in X.split(4096)]
    return torch.cat(chunks).cpu().numpy()


def multiply_in_chunks(X):
    """Compute ``X @ X.T`` alone, with the array's own BLAS."""
    return [float((X[start : start + 8192] @ X.T)[0, 0]) for start in range(0, len(X), 8192)]

import numpy as np
import pytest

from gran_gpu.engine import semiring
from tests import naive
from tests.engine.cases import check_composition


@pytest.mark.parametrize(("tnorm", "dtype"), [*((tnorm, "float64") for tnorm in naive.TNORMS), ("min", "float32")])
@pytest.mark.parametrize("shape", [(1, 1, 1), (37, 5, 70), (133, 270, 141)])
def test_composition_equals_the_definition(backend, tnorm, dtype, shape):
    check_composition(tnorm, dtype, backend.array, shape)


@pytest.mark.parametrize("tnorm", naive.TNORMS)
def test_closure_follows_paths_across_pivot_blocks(backend, tnorm):
    rng = np.random.default_rng(0)
    relation = rng.random((53, 53)) ** 0.1 * (rng.random((53, 53)) < 0.04)
    matrix = backend.array(relation.copy())
    semiring.close_in_place(matrix, tnorm)
    np.testing.assert_allclose(backend.host(matrix), naive.closure(relation, tnorm), atol=1e-12)

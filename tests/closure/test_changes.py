import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.closure.changes import ClosureChanges, summarize_closure


def test_chunked_summary_equals_the_dense_difference(backend):
    relation = np.random.default_rng(0).random((30, 30))
    with gg.config(engine="portable"):
        closure = gg.transitive_closure(relation)
    increases = closure - relation
    with gg.config(memory=4096):
        changes = summarize_closure(backend.array(relation), backend.array(closure))
    assert changes == ClosureChanges(np.count_nonzero(increases), increases.max(), divmod(increases.argmax(), 30))
    assert changes.to_frame()["n_raised"].tolist() == [changes.n_raised]


def test_rounding_error_is_not_a_change():
    relation = np.full((3, 3), 0.5)
    assert summarize_closure(relation, np.nextafter(relation, 1)) == ClosureChanges(0, 0, None)


def test_different_shapes_raise_input_error():
    with pytest.raises(gg.InputError, match=r"closure has shape \(3, 3\)"):
        summarize_closure(np.eye(2), np.eye(3))

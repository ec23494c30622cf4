"""A smallest set of attributes that intersects every conflict set, by integer programming."""

from __future__ import annotations

__lazy_modules__ = ["scipy.optimize", "scipy.sparse"]

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp
from scipy.sparse import csr_array

from gran_gpu.engine.bitsets import count_members
from gran_gpu.progress import track_progress
from gran_gpu.reduction.conflicts import Conflicts
from gran_gpu.reduction.deadline import Deadline, DeadlineExceededError
from gran_gpu.reduction.family import MinimalSetFamily

_MIN_CONSTRAINTS_PER_ROUND = 4
_MAX_CONSTRAINTS_PER_ROUND = 300
_MAX_COEFFICIENTS_PER_ROUND = 1 << 17
_POLL_INTERVAL_SECONDS = 0.2
_GRACE_PERIOD_SECONDS = 1.0
_STATUS_OPTIMAL, _STATUS_TIMEOUT, _STATUS_INFEASIBLE = 0, 1, 2


def find_smaller_covers(conflicts: Conflicts, size: int) -> Iterator[list[int]]:
    """Yield the column indices of sufficient sets of fewer than ``size`` attributes. None is smaller than the last.

    The program starts with a few conflict sets as constraints, and adds those that its solution does not intersect.
    Its optimum is therefore a lower bound, and the first sufficient one is a smallest reduct.
    """
    attribute_count, deadline = len(conflicts.attributes), conflicts.deadline
    constraints, cover, is_optimal = MinimalSetFamily(attribute_count, deadline), list[int](), True
    with track_progress("Proving a smallest reduct", size) as advance:
        while len(cover) < size:
            masks = conflicts.find_uncovered_sets(cover)
            if not masks.shape[1]:
                yield cover
            if not is_optimal:
                raise DeadlineExceededError
            if not masks.shape[1]:
                return
            max_count = _MAX_COEFFICIENTS_PER_ROUND // attribute_count
            max_count = max(_MIN_CONSTRAINTS_PER_ROUND, min(_MAX_CONSTRAINTS_PER_ROUND, max_count))
            constraints.add_sets(masks[:, np.argsort(count_members(masks), stable=True)[:max_count]])
            result = _solve_set_cover(constraints.to_incidence_matrix(), len(cover), size - 1, deadline)
            if result.status == _STATUS_INFEASIBLE:
                return
            if result.status not in (_STATUS_OPTIMAL, _STATUS_TIMEOUT):
                raise RuntimeError(f"scipy.optimize.milp failed with status {result.status}: {result.message}")
            if result.x is None:
                raise DeadlineExceededError
            advance(round(result.fun) - len(cover))
            cover, is_optimal = np.flatnonzero(result.x > 0.5).tolist(), result.status == _STATUS_OPTIMAL


def _solve_set_cover(incidence: np.ndarray, min_size: int, max_size: int, deadline: Deadline) -> OptimizeResult:
    deadline.check_timeout()
    ones = np.ones(incidence.shape[1])
    constraints = [
        LinearConstraint(csr_array(incidence, dtype=np.float64), lb=1),
        LinearConstraint(ones, min_size, max_size),
    ]
    options = {"time_limit": max(deadline.get_remaining_seconds(), 1e-3), "mip_rel_gap": 0}
    future: Future[OptimizeResult] = Future()

    def run_solver() -> None:
        try:
            future.set_result(
                milp(ones, integrality=ones, bounds=Bounds(0, 1), constraints=constraints, options=options)
            )
        except Exception as error:
            future.set_exception(error)

    # The solver does not handle KeyboardInterrupt, so it runs in a daemon thread while this one waits.
    threading.Thread(target=run_solver, daemon=True).start()
    while not wait([future], timeout=_POLL_INTERVAL_SECONDS).done:
        # Close to the timeout, wait for the solver to return its best solution.
        if abs(deadline.get_remaining_seconds()) > _GRACE_PERIOD_SECONDS:
            deadline.check_timeout()
    return future.result()

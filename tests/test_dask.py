"""The same answers from a real Dask cluster as from this process."""

import os
import time

import numpy as np
import pytest
from scipy import sparse

import gran_gpu as gg

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")

RNG = np.random.default_rng(0)
X = RNG.random((300, 10))
Y = (X[:, 0] + X[:, 3] > 1).astype(int)
TALL = RNG.random((4200, 2))
STACK = RNG.random((401, 12, 12))
SPARSE = sparse.random_array((200, 300), density=0.03, format="csr", rng=0)
# Duplicates, ties and pairs on the radius, far from the origin.
GRID = RNG.integers(0, 5, (300, 3)) / 4 + 2.0**30

JOBS = {
    "sums": lambda: gg.uncertainty_profile(X).entropy,
    "sums by class": lambda: gg.approximation_profile(X, Y).combination,
    "nearest": lambda: gg.approximations(gg.kernel_relation(X), Y).lower,
    "pruned sums": lambda: gg.kernel_relation(TALL, radius=0.02).cardinalities(),
    "tile": lambda: gg.kernel_relation(X).to_dense(),
    "tree": lambda: gg.hierarchy(gg.kernel_relation(X[:60])).distances,
    "reduct": lambda: gg.reduct(X, Y, criterion="fuzzy_dependency", max_attributes=3).attributes,
    "kernel matrices": lambda: gg.compute_kernel_matrices(X[:9], queries=X, subsets=[[0], [1, 2]], widths=[1, 2]),
    "pairs on the radius": lambda: gg.compute_kernel_matrices(GRID, radius=0.75, scale=None),
    "cosine subsets": lambda: gg.uncertainty_profile(X, attributes=[0, 1, 2], metric="cosine", widths=1).entropy,
    "neighbors": lambda: gg.find_neighbors(GRID, 5, scale=None),
    "float32 neighbors": lambda: gg.find_neighbors(X.astype(np.float32), 2, queries=X * (1 + 2e-7)),
    "sparse neighbors": lambda: gg.find_neighbors(SPARSE[:50], 3, queries=SPARSE),
    "stack closure": lambda: gg.transitive_closure(STACK, tnorm="product"),
    "stack composition": lambda: gg.compose(STACK, STACK[0]),
    "stack transitivity": lambda: gg.is_transitive(STACK, atol=0.85),
}


def start_cluster(worker_count, *, processes=True):
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(n_workers=worker_count, threads_per_worker=1, processes=processes, **options)


@pytest.fixture(scope="module")
def client():
    with start_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def count_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(("name", "engine"), [*((name, "portable") for name in JOBS), ("neighbors", "fused")])
def test_result_equals_the_local_one(client, name, engine):
    initial_task_count = count_tasks(client)
    with gg.config(engine=engine):
        expected = JOBS[name]()  # first, so that the workers load its kernel from the cache
        with gg.config(executor=client):
            remote = JOBS[name]()
    assert count_tasks(client) > initial_task_count
    np.testing.assert_allclose(remote, expected, rtol=1e-12)


def test_every_worker_receives_matrices_of_a_stack(client):
    def count_worker_tasks():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    before = count_worker_tasks()
    with gg.config(executor=client):
        JOBS["stack closure"]()
    assert all(count > before[address] for address, count in count_worker_tasks().items())


def test_features_are_scattered_once(client, monkeypatch):
    sent, scatter = [], client.scatter
    monkeypatch.setattr(client, "scatter", lambda data, **options: sent.append(data) or scatter(data, **options))
    with gg.config(executor=client):
        relation = gg.kernel_relation(X, width=0.5)
    relation.cardinalities()
    relation.granules([1, 2])
    relation.cardinalities(Y + 1)
    assert sum(data is relation._features for data in sent) == 1
    assert sum(hasattr(data, "column_types") for data in sent) == 1


def test_features_stay_on_each_worker_between_passes(client):
    def count_received_bytes():
        received = client.run(lambda dask_worker: sum(entry["total"] for entry in dask_worker.transfer_incoming_log))
        return sum(received.values())

    wide = RNG.random((300, 100))
    with gg.config(executor=client, engine="portable"):
        relation = gg.kernel_relation(wide, width=1.0)
    initial_bytes = count_received_bytes()
    relation.cardinalities()
    first_pass_bytes = count_received_bytes() - initial_bytes
    client.amm.run_once()
    relation.cardinalities(np.arange(300) % 2 + 1)
    assert first_pass_bytes >= wide.nbytes
    assert count_received_bytes() - initial_bytes - first_pass_bytes < wide.nbytes / 10


def test_a_worker_may_die_in_the_middle_of_a_job(client):
    process_id, killed = next(iter(client.run(os.getpid).values())), []
    wide = RNG.random((1500, 30))

    def kill_once(label, done, total):
        if not killed and done < total:
            os.kill(process_id, 9)
            killed.append(done)

    with gg.config(executor=client, engine="portable", progress=kill_once):
        remote = gg.kernel_relation(wide, width=1.0).cardinalities()
    assert killed
    with gg.config(engine="portable"):
        np.testing.assert_allclose(remote, gg.kernel_relation(wide, width=1.0).cardinalities(), rtol=1e-12)


def test_a_closed_client_raises_backend_error(client):
    with distributed.Client(client.scheduler.address, set_as_default=False) as second, gg.config(executor=second):
        relation = gg.kernel_relation(X, width=0.5)
    with pytest.raises(gg.BackendError, match="client is closed"):
        relation.cardinalities()


def test_the_only_worker_that_holds_the_data_may_die(monkeypatch):
    with start_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        processes, scatter, killed = client.run(os.getpid), client.scatter, []

        def scatter_and_kill_once(data, **options):
            future = scatter(data, **options)
            if not killed:
                killed.extend(client.who_has([future])[future.key])
                os.kill(processes[killed[0]], 9)
                while killed[0] in client.nthreads():
                    time.sleep(0.01)
            return future

        monkeypatch.setattr(client, "scatter", scatter_and_kill_once)
        with gg.config(executor=client):
            remote = JOBS["sums"]()
    np.testing.assert_allclose(remote, JOBS["sums"](), rtol=1e-12)


@pytest.mark.parametrize("loss", ["workers", "cluster", "client"])
def test_losing_the_cluster_in_the_middle_of_a_job_raises_backend_error(loss, monkeypatch):
    monkeypatch.setattr("gran_gpu.engine.dask._WORKER_TIMEOUT_SECONDS", 0.5)
    with start_cluster(1, processes=False) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        lose = {"workers": lambda: cluster.scale(0), "cluster": cluster.close, "client": client.close}[loss]

        def lose_once(label, done, total):
            if done == 1:
                lose()
                while loss == "workers" and client.nthreads():
                    time.sleep(0.01)

        with gg.config(executor=client, engine="portable", progress=lose_once):
            relation = gg.kernel_relation(X, width=1.0)
        with pytest.raises(gg.BackendError, match=r"Dask computation failed|has no workers"):
            relation.cardinalities()

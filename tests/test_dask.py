"""A Dask cluster serves as an executor."""

import pytest
from quadrature_checks import OVERLAY

import bayessym as bs
from bayessym.numeric import engines, parallel


@pytest.mark.clients
def test_a_local_dask_cluster_gives_the_same_digits(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "WORTHWHILE", 0)
    monkeypatch.setattr(engines, "UNASKED_WORK", 0)  # a proof stays in this process
    alone = bs.loads(OVERLAY, digits=15).ask("mean(mu)")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        shared = bs.loads(OVERLAY, digits=15, executor=client.get_executor()).ask("mean(mu)")
        assert cluster.scheduler.n_tasks > 0
    assert (shared.value, shared.error) == (alone.value, alone.error)

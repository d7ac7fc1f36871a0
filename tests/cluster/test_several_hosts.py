"""Scale-downs and replacements under load, where a model or a replica has several workers."""

import pytest

from tests.lab.command import replace_workers
from tests.lab.node.ray import ON_TWO_WORKERS_WITH_NO_PROXY
from tests.lab.node.shrinking import (
    as_a_person,
    ask_head,
    holds,
    run_until_in_sync,
    serving,
    size,
    with_the_charts_account,
)

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]


def test_a_model_that_spans_workers_and_has_no_proxies_keeps_them(plane, install, tmp_path):
    with serving(plane, workers=3, serve=ON_TWO_WORKERS_WITH_NO_PROXY) as llm:
        llm.wait_for_workers(3)
        account = ask_head(llm)
        (model,) = (work for work in account.work if "Model" in work.what)
        its_workers = {node.pod for node in account.nodes if node.id in model.nodes}
        assert len(its_workers) == 2
        assert llm.ready_workers() == set()
        release = install(llm.ns, suspend=True)
        with llm.traffic() as requests:
            llm.ns.desire(gpu=size(1))
            assert "workers-busy" in holds(release.run_now())
            llm.wait_for_workers(2)
            assert "workers-busy" in holds(release.run_now())
            assert llm.counts() == size(2)
            assert set(llm.pods()) == its_workers

            llm.ns.desire(gpu=size(2))
            (second,) = (n.pod for n in account.nodes if n.id in model.nodes - model.anchors)
            replace_workers(as_a_person(llm.ns, tmp_path), second, "--max-surge=2")
            llm.wait_for_workers(2)
        assert llm.counts() == size(2)
        assert set(llm.pods()) & its_workers == set()
        assert requests.lost == []


def test_under_autoscaling_a_half_busy_replica_of_two_hosts_stays(plane, tmp_path):
    with serving(plane, autoscaling=True, hosts=2) as llm:
        llm.wait_for_workers(2)
        half_busy, raydrift = set(llm.pods()), as_a_person(llm.ns, tmp_path)
        llm.ns.desire(gpu=(None, 2, 2))
        raydrift("run", status=0)
        llm.wait_for_workers(4)
        with llm.traffic() as requests:
            llm.ns.desire(gpu=(None, 1, 1))
            assert run_until_in_sync(raydrift) == {"draining"}
            llm.wait_for_workers(2)
        assert llm.counts()[1:] == (1, 1)
        assert set(llm.pods()) == half_busy
        assert requests.lost == []


def test_a_replica_of_two_hosts_stays_or_goes_whole(plane, install, tmp_path):
    with serving(plane, movable=True, hosts=2) as llm:
        llm.wait_for_workers(2)
        half_busy = set(llm.pods())
        llm.ns.set_counts(llm.cluster(), size(2))
        llm.wait_for_workers(4)
        release = install(llm.ns, suspend=True)
        raydrift = with_the_charts_account(release, tmp_path)
        with llm.traffic() as requests:
            llm.ns.desire(gpu=size(0))
            assert "workers-busy" in holds(raydrift("run", status=0))
            llm.wait_for_workers(2)
            assert llm.counts() == size(1)
            assert set(llm.pods()) == half_busy
            llm.ns.desire(gpu=size(1))
            replace_workers(raydrift, min(half_busy - llm.busy_workers()))
            llm.wait_for_workers(2)
            assert llm.counts() == size(1)
            assert set(llm.pods()) & half_busy == set()
            llm.ns.desire(gpu=size(0), spare=size(1))
            assert "draining" in run_until_in_sync(raydrift)
            llm.wait_for_workers(1)
        assert requests.lost == []

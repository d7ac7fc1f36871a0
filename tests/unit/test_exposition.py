"""Text that is written in parts is the text that prometheus-client writes in one go."""

import gzip
import tracemalloc
from dataclasses import replace

import pytest
from prometheus_client import generate_latest

from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.snapshot import Key
from reconciler.report.publish.exposition import as_gzip, as_text
from reconciler.report.render.metrics import ReportCollector, RunFacts
from tests.lab.snapshots import cluster, plan, snapshot

GROUPS = {"gpu": (2, 1, 4), 'o"d\\d\n# HELP é': (1, 1, 1)}


def fleet(size):
    one = snapshot(GROUPS, cluster(GROUPS))
    views = (
        replace(one, service=replace(one.service, key=Key("ns", f"s{n}"))) for n in range(size)
    )
    report = Report(tuple(ServiceOutcome(view, plan(view)) for view in views))
    return ReportCollector(report, RunFacts(1_900_000_000.5, 2))


@pytest.mark.parametrize("size", [0, 1, 1000, 1001])  # 1,000 fill their last part exactly
def test_the_parts_join_to_the_whole(size):
    gauges = fleet(size)
    assert as_text(gauges) == gzip.decompress(as_gzip(gauges)) == generate_latest(gauges)


def test_a_larger_fleet_takes_little_more_memory_to_write():
    def peak(gauges):
        tracemalloc.start()
        try:
            as_gzip(gauges)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(fleet(1200)) < 1.25 * peak(fleet(400))

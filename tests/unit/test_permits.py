from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.snapshot import Key, Writer
from reconciler.plan.permits import in_permit_order
from tests.lab.snapshots import NOW, cluster


def allocate(clusters, permits):
    return {each.uid for each in in_permit_order(clusters)[:permits]}


def written(name, seconds_ago, manager="kubectl", autoscaling=False):
    """`name` is namespace/name."""
    writer = Writer(manager, NOW - timedelta(seconds=seconds_ago))
    made = cluster({}, name, autoscaling, last_writer=writer)
    return replace(made, key=Key(*name.split("/")))


@pytest.mark.parametrize(
    ("clusters", "permits", "granted"),
    [
        ([written("a/new", 1), written("a/old", 9)], 1, {"a/old"}),
        ([written("a/y", 5), written("a/x", 5)], 1, {"a/x"}),
        ([written("a/1", 9), written("a/2", 8), written("b/1", 1)], 2, {"a/1", "b/1"}),
        ([written("a/old", 9), written("a/busy", 1, "python-requests", True)], 1, {"a/busy"}),
        ([written("a/old", 9), written("a/script", 1, "python-requests")], 1, {"a/old"}),
        ([written("a/1", 9)], 0, set()),
    ],
)
def test_namespaces_take_turns_and_the_longest_wait_goes_first(clusters, permits, granted):
    assert allocate(clusters, permits) == granted


fleets = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 5)), min_size=1, max_size=20
).map(lambda rows: [written(f"{namespace}/{n}", age) for n, (namespace, age) in enumerate(rows)])


@given(fleets, st.integers(0, 5), st.randoms())
def test_the_order_in_which_clusters_were_read_does_not_matter(clusters, permits, chance):
    granted = allocate(clusters, permits)
    assert len(granted) == min(permits, len(clusters))
    assert allocate(chance.sample(clusters, len(clusters)), permits) == granted


@given(fleets, st.integers(1, 5))
def test_nobody_starves_although_every_patch_is_reverted(clusters, permits):
    waiting = {each.uid for each in clusters}
    for run in range(1, len(clusters) + 1):
        granted = allocate(clusters, permits)
        waiting -= granted
        clusters = [written(c.uid, -run) if c.uid in granted else c for c in clusters]
    assert waiting == set()

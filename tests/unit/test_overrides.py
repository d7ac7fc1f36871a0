"""What an override asks for, and what is left once it has ended."""

import json
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.snapshot import Writer
from reconciler.plan.overrides.counts import still_needed
from reconciler.rules.annotations import OVERRIDE
from reconciler.rules.times import format_time
from reconciler.spec.annotations import read_settings
from reconciler.spec.temporary import read_overrides, write_overrides
from tests.lab.overriding import (
    HOUR,
    after_run,
    ended,
    live,
    rolled,
    scaled,
    with_cluster,
    with_settings,
    with_spec,
    written,
)
from tests.lab.snapshots import NOW, cluster, plan, reasons, snapshot

MONTH = 720 * HOUR
USUAL = {"gpu": (2, 0, 4), "cpu": (1, 0, 4)}


class Scale(NamedTuple):
    """Counts are (replicas, minReplicas, maxReplicas). None leaves one unmanaged."""

    desired: tuple | None
    size: int
    during: tuple
    autoscaling: bool = False


@pytest.mark.parametrize(
    Scale._fields,
    [
        Scale(desired=(2, 2, 4), size=3, during=(3, 2, 4)),
        Scale(desired=(2, 2, 4), size=6, during=(6, 2, 6)),
        Scale(desired=(2, 2, 4), size=0, during=(0, 0, 4)),
        Scale(desired=(2, None, None), size=6, during=(6, 2, 6)),
        Scale(desired=(None, 2, 4), size=6, during=(6, 2, 6)),
        Scale(desired=None, size=1, during=(1, 1, 4)),
        Scale(desired=(None, 2, 4), autoscaling=True, size=6, during=(2, 6, 6)),
        Scale(desired=(None, None, 4), autoscaling=True, size=6, during=(2, 6, 6)),
        Scale(desired=(None, 2, None), autoscaling=True, size=1, during=(2, 1, 4)),
        Scale(desired=None, autoscaling=True, size=3, during=(2, 3, 4)),
    ],
)
def test_bounds_widen_and_every_count_comes_back(desired, autoscaling, size, during):
    groups = {"gpu": (2, 2, 4), "cpu": (1, 1, 1)}
    spec = {"cpu": (1, 1, 1)} | ({"gpu": desired} if desired else {})
    view = after_run(scaled(snapshot(spec, cluster(groups, autoscaling=autoscaling)), gpu=size))
    assert live(view)["gpu"] == during
    assert not plan(view).moves
    assert live(after_run(ended(view))) == groups


COUNTS = st.lists(st.integers(0, 8), min_size=3, max_size=3).map(sorted)


@given(
    COUNTS,
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.booleans(),
    st.lists(st.integers(0, 10), min_size=1, max_size=4),
    st.sampled_from([None, 1, 2]),
)
def test_any_row_of_overrides_ends_where_it_began(counts, managed, autoscaling, sizes, step):
    start = (counts[1], counts[0], counts[2])
    desired = tuple(n if is_managed else None for n, is_managed in zip(start, managed, strict=True))
    view = snapshot({"gpu": desired}, cluster({"gpu": start}, autoscaling=autoscaling))
    for size in sizes:
        view = after_run(scaled(view, gpu=size))
        assert live(view)["gpu"][int(autoscaling)] == size
    view = ended(view)
    for _ in range(11):
        before, view = Counts(*live(view)["gpu"]), after_run(view, max_scale_down=step)
        assert autoscaling or before.size - Counts(*live(view)["gpu"]).size <= (step or 10)
    assert live(view) == {"gpu": start}
    assert view.clusters[0].owed == {}
    assert still_needed(view, NOW) == []


@pytest.fixture
def six():
    """The spec manages only `replicas`, so the maximum of 4 was widened and is nobody's."""
    return after_run(scaled(snapshot({"gpu": (2, None, None)}, cluster({"gpu": (2, 0, 4)})), gpu=6))


@pytest.mark.parametrize(("maximum", "left"), [(6, 4), (5, 5), (9, 9), (3, 3)])
def test_a_count_that_was_set_by_hand_is_not_given_back(six, maximum, left):
    view = written(ended(six, ago=MONTH), {"gpu": (2, 0, maximum)})
    assert live(after_run(view)) == {"gpu": (2, 0, left)}


def test_an_old_maximum_leaves_room_for_a_size_that_was_set_by_hand():
    view = after_run(scaled(snapshot({}, cluster({"gpu": (2, 0, 4)})), gpu=6))
    view = written(view, {"gpu": (5, 0, 6)})
    assert (
        live(after_run(ended(view)))
        == live(after_run(ended(after_run(view))))
        == {"gpu": (5, 0, 5)}
    )


def test_a_size_that_the_spec_took_over_stays(six):
    kept = with_spec(six, {"gpu": (5, None, None)})
    assert live(after_run(kept)) == {"gpu": (6, 0, 6)}
    assert live(after_run(ended(kept))) == {"gpu": (5, 0, 5)}


def test_a_size_that_the_spec_took_over_stays_when_the_spec_drops_the_group():
    view = after_run(scaled(snapshot({"gpu": (0, 0, 8)}, cluster({"gpu": (0, 0, 8)})), gpu=6))
    view = after_run(ended(with_spec(view, {"gpu": (6, 0, 8)})))
    assert live(after_run(with_spec(view, {}))) == {"gpu": (6, 0, 8)}


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda view: written(ended(view), {"cpu": (3, 0, 4)}),
        lambda view: with_settings(view, overrides=()),
        lambda view: ended(after_run(rolled(view, USUAL, USUAL)), ago=MONTH),
        lambda view: ended(rolled(view, live(view), USUAL, owed=view.clusters[0].owed)),
    ],
    ids=[
        "another group is edited",
        "the service is replaced",
        "a roll, long ago",
        "a copying roll",
    ],
)
def test_the_old_count_comes_back_whatever_happens_before_the_next_run(meanwhile):
    view = after_run(scaled(snapshot({}, cluster(USUAL)), gpu=6))
    assert live(after_run(meanwhile(view)))["gpu"] == USUAL["gpu"]


def test_once_it_has_returned_a_count_that_is_set_by_hand_stays():
    view = after_run(ended(after_run(scaled(snapshot({}, cluster(USUAL)), gpu=6))))
    view = with_spec(written(view, {"gpu": (6, 0, 6)}), {"cpu": (2, 0, 4)})
    assert live(after_run(after_run(view))) == {"gpu": (6, 0, 6), "cpu": (2, 0, 4)}


def test_the_count_that_it_holds_back_is_shown(six):
    (note,) = plan(with_spec(six, {"gpu": (3, None, None)})).skipped
    assert '"gpu" replicas 3, which is held back by its override until 2030-01-01T01' in note


def test_a_paused_cluster_gets_no_record(six):
    view = with_settings(scaled(six, NOW + 2 * HOUR, gpu=6), paused_until=NOW + HOUR)
    assert not plan(view).clusters[0].writes
    assert plan(with_settings(view, paused_until=None)).clusters[0].only_tidies


def test_the_cluster_of_a_roll_gets_the_override_and_returns_to_the_services_own_counts(six):
    own = {"gpu": (1, 0, 3)}
    view = after_run(rolled(six, own, own, created=NOW - 2 * HOUR))
    assert live(view) == {"gpu": (6, 0, 6)}
    assert live(after_run(ended(view))) == {"gpu": (2, 0, 3)}


def test_a_smaller_scale_leaves_room_for_the_size_that_the_spec_took_over(six):
    view = after_run(scaled(with_spec(six, {"gpu": (6, None, None)}), gpu=5))
    assert live(view) == {"gpu": (5, 0, 6)}
    assert live(after_run(ended(view))) == {"gpu": (6, 0, 6)}


@pytest.mark.parametrize(("size", "typo"), [(1, 0), (6, 40)])
def test_an_override_that_has_returned_admits_no_count_outside_the_bounds(size, typo):
    view = snapshot({"gpu": (3, None, None)}, cluster({"gpu": (3, 2, 4)}))
    view = after_run(ended(after_run(scaled(view, gpu=size))))
    (error,) = plan(with_spec(view, {"gpu": (typo, None, None)})).errors
    assert f"replicas {typo} is outside minReplicas 2 to maxReplicas 4" in error


def test_each_group_keeps_its_own_end_and_says_what_it_will_cost():
    groups = {"gpu": (2, 0, 4), "cpu": (3, 0, 4)}
    view = scaled(snapshot(groups, cluster(groups)), NOW + 2 * HOUR, gpu=6)
    view = after_run(scaled(view, cpu=1))
    found = [(e.override.group, e.term.until - NOW, e.pods_lost) for e in plan(view).expiries]
    assert found == [("cpu", HOUR, 0), ("gpu", 2 * HOUR, 4)]


def test_a_pause_outlasts_an_override_and_takes_over_its_cost(six):
    view = with_settings(six, paused_until=NOW + 2 * HOUR)
    assert [(bool(e.override), e.pods_lost) for e in plan(view).expiries] == [(False, 4), (True, 0)]
    assert reasons(plan(ended(view)).clusters[0]) == ["paused"]
    for policy in ({"observe": True}, {"max_scale_down": 0}, {"max_shrinks": 0}):
        assert [expiry.pods_lost for expiry in plan(view, **policy).expiries] == [0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "gpu=6",
        "[]",
        '{"gpu": {"replicas": 6}}',
        '{"gpu": {"replicas": -1, "until": "2030-01-31T18:00:00Z"}}',
        '{"gpu": {"replicas": 6, "until": "2030-01-31T18:00:00"}}',
        '{"gpu": {"replicas": 6, "until": "9999-12-31T23:59:59-10:00"}}',
        '{"gpu": {"replicas": 6, "until": "2030-01-31T18:00:00Z", "befor": {}}}',
    ],
)
def test_an_override_that_cannot_be_read_makes_the_service_invalid(text):
    (error,) = read_settings("llm", {OVERRIDE: text}, {}).errors
    assert "`raydrift resume` removes it" in error


@pytest.mark.parametrize(
    "note", ['{"until": "2030-01-01T00:00:00Z", "by": "ana"}', "{", "[" * 9999]
)
def test_a_note_of_another_pause_or_a_broken_one_is_ignored(note):
    annotations = {"raydrift.io/paused-until": "2031-01-01T00:00:00Z"}
    settings = read_settings("llm", annotations | {"notes.raydrift.io/pause": note}, {})
    assert settings.errors == ()
    assert settings.pause_at(NOW).by == ""


def of_format_2(until=NOW + HOUR, counts=(6, 0, 6), **entry):
    """As 0.2.0 left a group that it took from USUAL to 6, with no record on the cluster."""
    entry = {"before": {"c": {"replicas": 2, "maxReplicas": 4}}} | entry
    stored = json.dumps({"gpu": {"replicas": 6, "until": format_time(until)} | entry})
    view = snapshot({}, cluster(USUAL), settings={"overrides": read_overrides(stored)})
    return written(view, {"gpu": counts}, "raydrift", min(until, NOW) - HOUR)


@pytest.mark.parametrize(
    "meanwhile",
    [
        after_run,
        lambda view: with_cluster(view, last_writer=Writer("raydrift", NOW - 2 * HOUR)),
        lambda view: after_run(scaled(view, gpu=3)),
        lambda view: after_run(scaled(view, cpu=1)),
        lambda view: after_run(rolled(view, live(view), USUAL)),
        lambda view: after_run(
            rolled(view, live(view), {"gpu": (1, 0, 1)}, counts_from="c", copied_groups=("gpu",))
        ),
    ],
    ids=["a run", "no run", "a new size", "another group's", "a roll", "a copying roll"],
)
def test_an_override_of_format_2_is_kept_and_ended(meanwhile):
    assert live(after_run(of_format_2()))["gpu"] == (6, 0, 6)
    view = after_run(ended(meanwhile(of_format_2())))
    assert live(view) == USUAL
    again = after_run(written(view, {"gpu": (6, 0, 6)}, time=NOW - MONTH))
    assert live(again)["gpu"] == (6, 0, 6)
    assert plan(again).warnings == ()


@pytest.mark.parametrize(
    "view",
    [of_format_2(NOW - MONTH), written(of_format_2(NOW - HOUR), {"gpu": (5, 0, 6)})],
    ids=["long ago", "and was edited since"],
)
def test_an_override_of_format_2_that_has_ended_takes_no_worker_but_is_named(view):
    planned = plan(view)
    assert not planned.clusters[0].writes
    assert still_needed(view, NOW) == []
    assert "had 2 before an override that ended" in planned.warnings[0]


@pytest.mark.parametrize("before", ["", ',"before":{}', ',"before":{"c":{"replicas":2}}'])
def test_an_entry_is_written_as_it_was_read(before):
    stored = '{"gpu":{"until":"2030-01-31T18:00:00Z","replicas":6' + before + "}}"
    assert write_overrides(read_overrides(stored)) == stored

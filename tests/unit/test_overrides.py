"""What an override asks for, and what is left once it has ended."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.snapshot import Writer
from reconciler.model.temporary import Term
from reconciler.plan.allocation import AUTOSCALER
from reconciler.plan.overrides import after_resume, with_overrides
from reconciler.plan.overrides import ended as ended_by_resume
from reconciler.spec.annotations import OVERRIDE, read_settings
from reconciler.spec.temporary import read_overrides, write_overrides
from tests.unit.snapshots import NOW, cluster, layout, plan, reasons, snapshot, targets

HOUR = timedelta(hours=1)


def with_settings(view, **settings):
    service = view.service
    return replace(view, service=replace(service, settings=replace(service.settings, **settings)))


def scaled(view, until=NOW + HOUR, **sizes):
    stored = write_overrides(with_overrides(view, sizes, Term(until), NOW))
    return with_settings(view, overrides=read_overrides(stored))


def ended(view, ago=HOUR):
    overrides = view.service.settings.overrides
    return with_settings(view, overrides=[replace(o, term=Term(NOW - ago)) for o in overrides])


def written(view, counts, manager="raydrift", time=NOW):
    (old,) = view.clusters
    new = layout(counts, old.layout.autoscaling)
    return replace(view, clusters=(replace(old, layout=new, last_writer=Writer(manager, time)),))


def after_run(view, **policy):
    planned = plan(view, **policy)
    assert planned.errors == ()
    return written(view, live(view) | targets(planned.clusters[0]))


def live(view):
    groups = view.clusters[0].layout.groups
    return {g.name: (g.counts.replicas, g.counts.minimum, g.counts.maximum) for g in groups}


@pytest.mark.parametrize(
    ("desired", "autoscaling", "size", "during"),
    [
        ((2, 2, 4), False, 3, (3, 2, 4)),
        ((2, 2, 4), False, 6, (6, 2, 6)),
        ((2, 2, 4), False, 0, (0, 0, 4)),
        ((2, None, None), False, 6, (6, 2, 6)),
        ((None, 2, 4), False, 6, (6, 2, 6)),
        (None, False, 1, (1, 1, 4)),
        ((None, 2, 4), True, 6, (2, 6, 6)),
        ((None, None, 4), True, 6, (2, 6, 6)),
        ((None, 2, None), True, 1, (2, 1, 4)),
        (None, True, 3, (2, 3, 4)),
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
    assert after_resume(view, NOW) == ()


@pytest.fixture
def six():
    """The spec manages only `replicas`, so the maximum of 4 was widened and is nobody's."""
    return after_run(scaled(snapshot({"gpu": (2, None, None)}, cluster({"gpu": (2, 0, 4)})), gpu=6))


@pytest.mark.parametrize(
    ("maximum", "manager", "hours_after_the_end", "left"),
    [
        (6, "raydrift", -1, 4),
        (6, "kubectl-edit", -1, 4),
        (5, "raydrift", 1, 4),
        (
            5,
            AUTOSCALER,
            1,
            5,
        ),  # any Python client has that name, and this cluster has no autoscaler
        (6, "kubectl-edit", 1, 6),
        (9, "raydrift", 1, 9),
        (3, "raydrift", 1, 3),
        (6, "raydrift", 25, 6),
    ],
)
def test_an_ended_override_leaves_alone_what_was_set_by_hand(
    six, maximum, manager, hours_after_the_end, left
):
    month = 720 * HOUR
    time = NOW - month + hours_after_the_end * HOUR
    view = written(ended(six, ago=month), {"gpu": (2, 0, maximum)}, manager, time)
    assert live(after_run(view)) == {"gpu": (2, 0, left)}


def test_a_size_that_the_spec_took_over_stays(six):
    kept = replace(six, desired=snapshot({"gpu": (5, None, None)}).desired)
    assert live(after_run(kept)) == {"gpu": (6, 0, 6)}
    assert live(after_run(ended(kept))) == {"gpu": (5, 0, 5)}


def test_the_cluster_of_a_roll_gets_the_override_and_returns_to_the_services_own_counts(six):
    own = {"gpu": (1, 0, 3)}
    view = after_run(rolled(six, own, own, created=NOW - 2 * HOUR))
    assert live(view) == {"gpu": (6, 0, 6)}
    assert live(after_run(ended(view))) == {"gpu": (2, 0, 3)}


def rolled(view, counts, own, **more):
    """Its only cluster is now one that KubeRay has just made."""
    autoscaling = view.clusters[0].layout.autoscaling
    made = {"created": NOW, "last_writer": Writer("kuberay", NOW)} | more
    service = replace(view.service, layout=layout(own, autoscaling), named=(("active", "new"),))
    return replace(view, service=service, clusters=(cluster(counts, "new", autoscaling, **made),))


@pytest.mark.parametrize("source", ["c", "one of an earlier roll"])
def test_a_cluster_with_copied_counts_owes_only_what_the_old_one_did(source):
    view = snapshot({"gpu": (None, 4, None)}, cluster({"gpu": (9, 4, 10)}, autoscaling=True))
    view = after_run(scaled(view, gpu=6))
    copied = {"counts_from": source, "copied_groups": ("cpu", "gpu")}
    view = after_run(rolled(view, live(view), {"gpu": (1, 1, 2)}, **copied))
    assert (live(view), live(after_run(ended(view)))) == ({"gpu": (9, 6, 10)}, {"gpu": (9, 4, 10)})


def test_counts_that_are_copied_between_the_end_and_the_return_still_return():
    usual = {"gpu": (2, 0, 4)}
    view = ended(after_run(scaled(snapshot({}, cluster(usual)), gpu=12)))
    view = rolled(view, live(view), usual, counts_from="c", copied_groups=("gpu",))
    assert live(after_run(view)) == usual


def test_a_group_that_was_not_copied_returns_to_the_services_own_counts():
    own, others = {"gpu": (5, 0, 8)}, {"counts_from": "c", "copied_groups": ("cpu",)}
    view = after_run(scaled(snapshot({}, cluster({"gpu": (2, 0, 4)})), gpu=6))
    during = after_run(rolled(view, own, own, created=NOW - 2 * HOUR, **others))
    assert live(after_run(ended(during))) == own
    assert not plan(rolled(ended(view), own, own, **others)).moves


def test_a_smaller_scale_leaves_room_for_the_size_that_the_spec_took_over(six):
    view = after_run(
        scaled(replace(six, desired=snapshot({"gpu": (6, None, None)}).desired), gpu=5)
    )
    assert (live(view), live(after_run(ended(view)))) == ({"gpu": (5, 0, 6)}, {"gpu": (6, 0, 6)})


def test_a_later_edit_of_the_service_does_not_revive_an_override():
    then = NOW - 720 * HOUR
    view = ended(after_run(scaled(snapshot({}, cluster({"gpu": (4, 0, 8)})), gpu=6)), 720 * HOUR)
    returned = {"created": then - HOUR, "last_writer": Writer("raydrift", then + HOUR)}
    assert not plan(rolled(view, {"gpu": (4, 0, 8)}, {"gpu": (0, 0, 8)}, **returned)).moves


@pytest.mark.parametrize(("size", "typo"), [(1, 0), (6, 40)])
def test_an_override_that_has_returned_admits_no_count_outside_the_bounds(size, typo):
    view = snapshot({"gpu": (3, None, None)}, cluster({"gpu": (3, 2, 4)}))
    view = after_run(ended(after_run(scaled(view, gpu=size))))
    (error,) = plan(replace(view, desired=snapshot({"gpu": (typo, None, None)}).desired)).errors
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


def test_resume_keeps_a_record_only_while_a_count_must_come_back(six):
    (kept,) = after_resume(six, NOW)
    assert kept.term.until == NOW
    assert live(after_run(with_settings(six, overrides=[kept]))) == {"gpu": (2, 0, 4)}
    all_managed = replace(six, desired=snapshot({"gpu": (2, 0, 4)}).desired)
    assert after_resume(all_managed, NOW) == ()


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
    assert (settings.errors, settings.pause_at(NOW).by) == ((), "")


@pytest.fixture
def long_over():
    """It ended a month ago, and only the autoscaler has written since."""
    view = snapshot({"gpu": (None, None, 8)}, cluster({"gpu": (2, 2, 8)}, autoscaling=True))
    view = ended(after_run(scaled(view, gpu=6)), ago=720 * HOUR)
    return written(view, {"gpu": (6, 6, 8)}, AUTOSCALER, NOW - HOUR)


def paused(view, since, until):
    return with_settings(view, paused_until=until, pause_note=Term(until, since=since))


@pytest.mark.parametrize(("began_hours_ago", "minimum"), [(721, 2), (5, 6)])
def test_only_a_pause_that_held_the_end_back_prolongs_it(long_over, began_hours_ago, minimum):
    view = paused(long_over, NOW - began_hours_ago * HOUR, NOW - HOUR)
    assert live(after_run(view))["gpu"][1] == minimum


def test_ending_only_such_a_pause_keeps_what_is_owed(long_over):
    kept = after_resume(paused(long_over, NOW - 721 * HOUR, NOW + HOUR), NOW, end=False)
    assert live(after_run(with_settings(long_over, overrides=kept)))["gpu"][1] == 2


def test_a_resume_that_cannot_read_the_clusters_revives_nothing(long_over):
    (override,) = long_over.service.settings.overrides
    assert ended_by_resume(override, NOW) == override

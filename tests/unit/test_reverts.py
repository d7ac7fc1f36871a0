"""The finding `reverted`, over runs that each leave their record for the next."""

from datetime import timedelta

import pytest

from reconciler.model.desired import ScaleDown
from reconciler.model.plan import Allowance, FindingKind
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Writer
from reconciler.plan.findings.reverts import record_of
from reconciler.plan.service import plan_service
from reconciler.spec.patched import read_patched, write_patched
from tests.lab.snapshots import NOW, cluster, snapshot


def minutes_with_the_finding(reverts, minutes=20, desired=lambda minute: 2, to=0, **policy):
    """A run each minute. Just before those of `reverts`, a scaler sets `replicas` to `to`."""
    replicas, record, writer, found = to, None, "kuberay-operator", []
    for minute in range(minutes):
        now = NOW + timedelta(minutes=minute)
        if minute in reverts:
            replicas, writer = to, "scaler"
        live = cluster({"gpu": (replicas, 0, 99)}, patched=record, last_writer=Writer(writer, now))
        view = snapshot({"gpu": (desired(minute), 0, 99)}, live)
        plan = plan_service(
            view, Policy(scale_down=ScaleDown.ANY, **policy), now, {live.uid: Allowance()}
        )
        for finding in (each for each in plan.findings if each.kind is FindingKind.REVERTED):
            assert finding.message.startswith('"scaler" keeps undoing')
            found.append(minute)
        if (step := plan.clusters[0]).moves:
            record = read_patched(write_patched(record_of(step, now)))
            replicas, writer = step.groups[0].target.replicas, "raydrift"
    return found


def test_it_begins_with_the_second_revert_and_ends_two_runs_after_the_last():
    assert minutes_with_the_finding(range(1, 10)) == [*range(2, 11)]


def test_it_lasts_from_one_turn_of_a_slow_writer_to_the_next():
    assert minutes_with_the_finding([10, 20, 30], minutes=60) == [*range(20, 45)]


def test_an_edit_of_the_spec_does_not_silence_it():
    found = minutes_with_the_finding(range(1, 20), desired=lambda minute: 2 + minute // 5)
    assert found == [*range(2, 20)]


def test_steps_down_that_are_undone_count():
    assert minutes_with_the_finding([3, 6], minutes=8, to=9, max_scale_down=1) == [6, 7]


@pytest.mark.parametrize(
    "story",
    [
        {"reverts": [5]},
        {"reverts": [5, 36], "minutes": 40},
        {"reverts": [], "desired": lambda minute: minute + 1},
        {"reverts": [], "to": 15, "max_scale_down": 1},
        {"reverts": range(20), "observe": True},
    ],
    ids=["once", "half an hour apart", "a new spec each minute", "steps down", "only observed"],
)
def test_these_are_no_fight(story):
    assert minutes_with_the_finding(**story) == []


@pytest.mark.parametrize("text", ["", "[" * 9999, '{"counts":{"gpu":{"size":1}}}', '{"undone":1}'])
def test_a_record_that_cannot_be_read_is_absent(text):
    assert read_patched(text) is None

"""What a hook answers for."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import Hold, HoldReason
from reconciler.model.policy import Installation
from reconciler.model.release import Release
from reconciler.model.temporary import Override, Term
from reconciler.model.workers import Phase, Worker
from reconciler.plan.release import is_invalid_by_hand, lacking_for_release
from reconciler.spec.release import read_release, write_release
from tests.lab.snapshots import LONG_AGO, NOW, cluster, layout, plan, snapshot

LATER = NOW.replace(year=2031)
PAUSED = {"paused_until": LATER}
SCALED_TO_6 = {"overrides": (Override("gpu", 6, Term(LATER), recorded=True),)}
NOTHING = {}
CRONJOB = (Installation("ops", "", scheduled=True, settings={"max_scale_down": 1}),)
NO_CRONJOB = (replace(CRONJOB[0], scheduled=False),)


def cronjob_with(**settings):
    return (replace(CRONJOB[0], settings=settings),)


class Case(NamedTuple):
    """Sizes of the group `gpu`. Unless `service` says otherwise, the release changed its spec."""

    fails_with: str = ""
    last: int | None = 2  # as the last hook recorded it
    desired: int = 2
    live: int = 2
    running: int = 2  # the rest of `live` is Pending
    settings: dict = NOTHING
    service: dict = NOTHING
    installations: tuple = CRONJOB
    autoscaling: bool = False
    sees_pods: bool = True


CASES = {
    "a fix": Case(),
    "a fix beside an override": Case(live=6, settings=SCALED_TO_6),
    "the same with no record": Case(last=None, live=6, settings=SCALED_TO_6),
    "the same with no pods": Case(last=None, live=6, settings=SCALED_TO_6, sees_pods=False),
    "a fix beside a paused override": Case(settings=SCALED_TO_6 | PAUSED, installations=()),
    "a fix during a pause": Case(live=5, settings=PAUSED, installations=NO_CRONJOB),
    "a first hook during a pause": Case(last=None, live=1, running=1, settings=PAUSED),
    "a fix beside a lost worker": Case(running=1),
    "a fix beside the autoscaler": Case(last=None, live=5, autoscaling=True),
    "a fix that is not taken": Case(
        "not taken", service={"taken_generation": 1, "tracks_generation": True}
    ),
    "a fix that breaks Serve": Case("Serve is not", service={"serve_trouble": "down"}),
    "no change, and Serve is down": Case(service={"generation": 1, "serve_trouble": "down"}),
    "a growth that came": Case(desired=4, live=4, running=4),
    "a growth that the CronJob patched": Case("2 of 4", desired=4, live=4),
    "the same, unseen": Case("2 worker pods running, not 4", desired=4, live=4, sees_pods=False),
    "a higher minimum": Case("2 of 4", desired=4, live=6, autoscaling=True),
    "a growth below an override": Case("2 of 4", desired=4, live=6, settings=SCALED_TO_6),
    "a growth during a pause": Case("hold paused", desired=4, settings=PAUSED),
    "a first install": Case("1 of 2", last=None, running=1),
    "a revert in steps": Case(live=5),
    "a shrink in steps": Case(last=6, live=5, running=5),
    "the same with no CronJob": Case("5, not 2", 6, live=5, running=5, installations=NO_CRONJOB),
    "a revert with no CronJob": Case("5, not 2", live=5, installations=NO_CRONJOB),
    "a shrink that no run makes": Case(
        "forbids", last=6, live=6, running=6, installations=cronjob_with(max_scale_down=0)
    ),
}


def outcome_of(case):
    def counts(size):
        return (size, size if case.autoscaling else 0, 8)

    record = write_release(Release(1, {"gpu": Counts(*counts(case.last))})) if case.last else ""
    live = (case.live, counts(case.desired)[1], 8)
    more = {"available_workers": case.running, "released": record}
    phases = [Phase.RUNNING] * case.running + [Phase.PENDING] * (case.live - case.running)
    workers = tuple(Worker(f"w{n}", "gpu", LONG_AGO, phase) for n, phase in enumerate(phases))
    view = snapshot(
        {"gpu": counts(case.desired)},
        cluster({"gpu": live}, autoscaling=case.autoscaling, **more),
        settings=case.settings,
        workers={"c": workers} if case.sees_pods else None,
        installations=case.installations,
        **{"generation": 2} | case.service,
    )
    return ServiceOutcome(view, plan(view, scale_down=ScaleDown.IDLE_FIRST))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_hook_judges_only_what_its_release_changed(case):
    said = " ".join(lacking_for_release(outcome_of(case)))
    assert case.fails_with in said
    assert bool(said) == bool(case.fails_with), said


@pytest.mark.parametrize(
    ("desired", "settings", "excused"),
    [(2, PAUSED, True), (2, NOTHING, False), (9, PAUSED, False)],
)
def test_only_a_pause_excuses_bounds_that_were_set_by_hand(desired, settings, excused):
    spec, own = {"gpu": (desired, None, None)}, layout({"gpu": (2, 0, 8)})
    view = snapshot(spec, cluster({"gpu": (6, 6, 6)}), layout=own, settings=settings)
    outcome = ServiceOutcome(view, plan(view))
    assert outcome.plan.errors
    assert is_invalid_by_hand(outcome, NOW) == excused


@pytest.mark.parametrize("text", ["", "[]", '{"generation":1,"counts":{"gpu":[1]}}', "{"])
def test_a_record_that_cannot_be_read_is_absent(text):
    assert read_release(text) is None


def test_a_replacement_that_is_stuck_fails_no_shrink_that_the_cronjob_will_finish():
    outcome = outcome_of(CASES["a shrink in steps"])
    (planned,) = outcome.plan.clusters
    stuck = replace(planned, holds=(*planned.holds, Hold(HoldReason.REPLACING, "An actor stays.")))
    assert (
        lacking_for_release(replace(outcome, plan=replace(outcome.plan, clusters=(stuck,)))) == []
    )

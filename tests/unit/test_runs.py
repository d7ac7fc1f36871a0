"""Whether a run will come, and whose limits it obeys."""

import pytest

from reconciler.model.condition import Condition, Reason
from reconciler.model.desired import ScaleDown
from reconciler.model.policy import Installation, Policy
from reconciler.plan.runs import why_no_run_mends
from tests.lab.snapshots import snapshot


def cronjob(suspended=None, **settings):
    return Installation("ops.a", "", True, settings, suspended=suspended)


def hook(**settings):
    return Installation("ops.a", "", False, settings)


STOPPED = cronjob(("ops", "a"))
REFUSED = Condition(Reason.PATCH_FAILED, "Denied by\x1b a webhook.", 1)


def why(installations, problems=frozenset(), **service):
    view = snapshot({}, installations=tuple(installations), **service)
    return why_no_run_mends(view.service, problems)


@pytest.mark.parametrize(
    ("installations", "published", "cause"),
    [
        ([], None, "No installation covers"),
        ([hook()], None, "ops.a has only a hook"),
        ([cronjob(observe=True)], None, "ops.a only observes"),
        ([STOPPED], None, "CronJob ops/a of installation ops.a is suspended"),
        ([cronjob()], REFUSED, r"Denied by\x1b a webhook."),
    ],
)
def test_why_no_run_will_come(installations, published, cause):
    assert cause in why(installations, published=published)


@pytest.mark.parametrize(
    "case",
    [
        {"installations": [cronjob(observe=False)]},
        {"installations": [STOPPED, cronjob()]},
        {"installations": [cronjob()], "published": Condition(Reason.HELD, "", 1)},
        {"installations": [STOPPED], "problems": {"one could not be read"}},
        {"installations": [], "problems": None},
        {"installations": [], "opted_in": False},
    ],
)
def test_nothing_is_said_where_a_run_may_come(case):
    assert why(**case) is None


@pytest.mark.parametrize(
    ("installations", "setting", "foretold", "obeyed"),
    [
        ([cronjob(max_workers=4), cronjob()], "max_workers", None, 4),
        ([cronjob(max_workers=4), cronjob(max_workers=8)], "max_workers", 8, 4),
        ([cronjob(max_workers=4), STOPPED], "max_workers", 4, 4),
        ([hook(max_workers=4), hook()], "max_workers", 4, 4),
        ([cronjob(max_shrinks=0), cronjob(max_shrinks=3)], "max_shrinks", 3, 0),
        ([cronjob(scale_down=mode) for mode in ScaleDown], "scale_down", "any", "graceful"),
        ([cronjob(observe=True)], "observe", True, True),
    ],
)
def test_a_forecast_takes_the_loosest_and_a_write_the_strictest(
    installations, setting, foretold, obeyed
):
    assert getattr(Policy(foretells=True).under(installations), setting) == foretold
    assert getattr(Policy().under(installations), setting) == obeyed

"""From a command's options to a connected fleet, under its deadline."""

import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING

import click

from reconciler.base.deadline import Deadline, Timetable, out_of_time
from reconciler.cli.access import Access
from reconciler.model.policy import Policy

if TYPE_CHECKING:
    from reconciler.observe.fleet import FleetReader
    from reconciler.observe.scope import Scope

RUN_AGAIN = "run the command again to finish"
_SECONDS_FOR_ANSWERS = 5  # after a signal, to the writes that are on their way


@dataclass(slots=True)
class Invocation:
    """What a command shares with the code that called it."""

    started: float  # when the process began, on the monotonic clock
    writes: bool = False  # its job is a change in the cluster, and its output only tells of that


def started() -> float:
    """When the process began, on the monotonic clock."""
    return float(click.get_current_context().obj.started)


def begin_writing() -> None:
    """Notes that the job is now a change in the cluster, so that lost output does not fail it."""
    click.get_current_context().obj.writes = True


def deadline_for(access: Access) -> Deadline:
    return Deadline(started() + access.timeout, out_of_time(access.timeout))


def times_for_annotating(access: Access) -> tuple[Timetable, Deadline]:
    """Returns a timetable that a signal stops, and the deadline for answers to writes.

    The second ends after the work, since only the answer tells whether a write was stored.
    """
    times = Timetable.of(started(), access.timeout, pushes=False)
    answers = times.closing.sooner_by((times.closing.remaining - times.work.remaining) / 2)

    def stop(reason: str) -> None:
        times.stop(reason)
        answers.cut(_SECONDS_FOR_ANSWERS, reason)

    on_stop_signal(stop, RUN_AGAIN)
    return times, answers


def on_stop_signal(stop: Callable[[str], None], cure: str = "the next run carries on") -> None:
    """Has SIGTERM, SIGHUP and Ctrl-C call `stop` with a message, and not end the process."""

    def handle(number: int, _frame: FrameType | None) -> None:
        stop(f"Stopped by {signal.Signals(number).name}; {cure}.")

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, handle)


def connect(
    access: Access,
    deadline: Deadline,
    names: Iterable[str] = (),
    policy: Policy | None = None,
    *,
    counts_on_runs: bool = False,
) -> tuple["FleetReader", "Scope"]:
    """Logs in, and returns a reader of the fleet and the scope that the options give.

    Installations are looked for only if the options leave something to them.
    The chart's CronJob gives every option, so nothing that a tenant stores can loosen it.
    A command that `counts_on_runs` to finish its work, or foretells them, also reads the CronJobs.
    """
    from reconciler.kube.api import Api
    from reconciler.kube.credentials import load_credentials
    from reconciler.kube.transport import Transport
    from reconciler.observe.fleet import FleetReader
    from reconciler.observe.installations import InstallationFinder
    from reconciler.observe.scope import Scope

    credentials = deadline.call(lambda: load_credentials(access.kubeconfig, access.context))
    selector_given = access.selector_given or access.selector is None
    all_given = selector_given and (policy is None or policy.is_all_given)
    reads_cronjobs = counts_on_runs or bool(policy and policy.foretells)
    reader = FleetReader(
        Api(Transport(credentials), deadline),
        access.selector,
        finder=None if all_given else InstallationFinder(reads_cronjobs=reads_cronjobs),
        selector_given=selector_given,
    )
    listed = tuple(dict.fromkeys(access.namespace)) or (credentials.namespace,)
    return reader, Scope((None,) if access.all_namespaces else listed, frozenset(names))

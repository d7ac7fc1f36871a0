"""From a command's options to a connected fleet, under its deadline."""

import signal
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

import click

from reconciler.cli.options import Target
from reconciler.deadline import Deadline

if TYPE_CHECKING:
    from reconciler.read.fleet import Fleet


def started() -> float:
    """When the process began, on the monotonic clock."""
    return float(click.get_current_context().obj)


def deadline_for(target: Target, reserve: float = 0, grace: float = 0) -> Deadline:
    reason = f"Time ran out (--timeout {target.timeout:g}); raise it, or check the API server."
    return Deadline(started() + target.timeout - reserve, reason, grace)


def on_stop_signal(stop: Callable[[str], None]) -> None:
    def handle(number: int, _frame: FrameType | None) -> None:
        stop(f"Stopped by {signal.Signals(number).name}; the next run carries on.")

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)


def connect(target: Target, deadline: Deadline) -> tuple["Fleet", tuple[str | None, ...]]:
    """The fleet, and the namespaces to look in; None stands for all of them."""
    from reconciler.kube.api import Api
    from reconciler.kube.credentials import load_credentials
    from reconciler.kube.transport import Transport
    from reconciler.read.fleet import Fleet

    credentials = deadline.call(lambda: load_credentials(target.kubeconfig, target.context))
    fleet = Fleet(Api(Transport(credentials), deadline), target.selector)
    if target.all_namespaces:
        return fleet, (None,)
    return fleet, tuple(dict.fromkeys(target.namespace)) or (credentials.namespace,)

"""From a command's options to a connected fleet, under its deadline."""

import signal
from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING

import click

from reconciler.base.deadline import Deadline, out_of_time
from reconciler.cli.access import Access
from reconciler.model.policy import Policy

if TYPE_CHECKING:
    from reconciler.observe.fleet import FleetReader
    from reconciler.observe.scope import Scope


def started() -> float:
    """When the process began, on the monotonic clock."""
    return float(click.get_current_context().obj)


def deadline_for(access: Access) -> Deadline:
    return Deadline(started() + access.timeout, out_of_time(access.timeout))


def on_stop_signal(stop: Callable[[str], None]) -> None:
    def handle(number: int, _frame: FrameType | None) -> None:
        stop(f"Stopped by {signal.Signals(number).name}; the next run carries on.")

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)


def connect(
    access: Access, deadline: Deadline, names: Iterable[str] = (), policy: Policy | None = None
) -> tuple["FleetReader", "Scope"]:
    """Installations are looked for only if the options leave something to them.

    The chart's CronJob gives every option, so nothing that a tenant stores can loosen it.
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
    reader = FleetReader(
        Api(Transport(credentials), deadline),
        access.selector,
        finder=None if all_given else InstallationFinder(),
        selector_given=selector_given,
        pod_labels=bool(policy and policy.evacuation),
    )
    listed = tuple(dict.fromkeys(access.namespace)) or (credentials.namespace,)
    return reader, Scope((None,) if access.all_namespaces else listed, frozenset(names))

"""Reads the input of `-f`, and refuses what is unusable, so that it cannot pass for "no change"."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from reconciler.base.deadline import Deadline
from reconciler.base.errors import InvalidError
from reconciler.base.text import plural
from reconciler.cli.access import Access
from reconciler.cli.options import Decorator
from reconciler.report.publish.logs import log_file_warning

if TYPE_CHECKING:
    from reconciler.model.snapshot import Service
    from reconciler.observe.manifests import Manifests
    from reconciler.spec.inventory import Inventory

_MOST_ERRORS = 5


def filename_option(meaning: str) -> Decorator:
    path = click.Path(readable=False)
    return click.option(
        "--filename", "-f", "paths", metavar="PATH", type=path, multiple=True, help=meaning
    )


def read_input(
    paths: tuple[str, ...], access: Access, deadline: Deadline
) -> tuple["Inventory | None", Access]:
    """Reads the manifests of `-f`. They name their own namespaces, so -A is then turned off."""
    if not paths:
        return None, access
    if len(set(access.namespace)) > 1:
        raise click.UsageError("With -f, -n is for manifests that name none; give it once.")
    from reconciler.observe.files import read_paths

    inventory = deadline.call(lambda: read_paths(paths))
    return _require_usable(inventory), replace(access, all_namespaces=False)


def _require_usable(inventory: "Inventory") -> "Inventory":
    """Logs the input's warnings, and raises InvalidError unless all of the input could be read."""
    services = inventory.services
    errors = [*map(str, inventory.errors), *(str(s.locate(e)) for s in services for e in s.errors)]
    errors += map(str, inventory.strays)
    if not (errors or inventory.manifests):
        errors = [f"{', '.join(inventory.files)}: no manifest found"]
    for warning in (*inventory.warnings, *(s.locate(w) for s in services for w in s.warnings)):
        log_file_warning(str(warning))
    _refuse(errors, "`raydrift validate` shows")
    return inventory


def require_effect(manifests: "Manifests", managed: Collection["Service"]) -> None:
    """Raises InvalidError if a manifest that is meant for raydrift reaches none of these."""
    _refuse(list(manifests.without_effect(managed)), "and")


def _refuse(errors: Sequence[str], the_rest: str) -> None:
    if errors:
        more = len(errors) - _MOST_ERRORS
        rest = [f"{the_rest} {plural(more, 'more error')}"] if more > 0 else []
        raise InvalidError(" | ".join([*errors[:_MOST_ERRORS], *rest]))

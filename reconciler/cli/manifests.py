"""The input of `-f`. What cannot be used, or reaches no service, must not pass for "no change"."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from reconciler.base.errors import InvalidError
from reconciler.base.text import plural
from reconciler.report.publish.logs import log_file_warning

if TYPE_CHECKING:
    from reconciler.model.snapshot import Service
    from reconciler.observe.preview import Manifests
    from reconciler.spec.inventory import Inventory

_MOST_ERRORS = 5


def usable(inventory: "Inventory") -> "Inventory":
    """Logs its warnings, and raises InvalidError unless all of it could be read."""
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

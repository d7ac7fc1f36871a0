"""`raydrift validate`."""

import json
from typing import TYPE_CHECKING, Any

import click

from reconciler.base.errors import ExitStatus
from reconciler.base.text import plural
from reconciler.cli.output import say
from reconciler.spec.reader import GROUPS_KEY
from reconciler.spec.writer import group_entry

if TYPE_CHECKING:
    from reconciler.controller.validation import Verdict
    from reconciler.spec.inventory import Located


@click.command(short_help="Check desired specs, offline.")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--output", "-o", type=click.Choice(["json"]), help="JSON for programs.")
def validate(*, paths: tuple[str, ...], strict: bool, output: str | None) -> ExitStatus:
    """Check desired specs without a cluster, and name the file, line and cause of every error.

    A PATH is a bare spec, manifests, a folder of either, or - for standard input. Where they hold
    a RayService with its desired counts, the verdict is the one that a run would reach.

    \b
    Example:
      helm template ./my-chart | raydrift validate --strict -
    """
    from reconciler.controller.validation import judge
    from reconciler.observe.files import read_paths

    verdict = judge(read_paths(paths, pods=False))
    valid = not (verdict.errors or (strict and verdict.warnings))
    if output == "json":
        click.echo(json.dumps({"valid": valid, **_as_json(verdict)}, indent=2))
    else:
        say(*_sentences(verdict))
    return ExitStatus.OK if valid else ExitStatus.INVALID


def _sentences(verdict: "Verdict") -> list[str]:
    diagnostics = sorted(
        (file, diagnostic.line or 0, severity, diagnostic.cause)
        for severity, found in (("error", verdict.errors), ("warning", verdict.warnings))
        for file, diagnostic in found
    )
    lines = [
        f"{file}{f':{line}' if line else ''}: {severity}: {cause}"
        for file, line, severity, cause in diagnostics
    ]
    totals = (
        f"{plural(len(verdict.specs), 'spec')} checked: "
        f"{plural(len(verdict.errors), 'error')}, {plural(len(verdict.warnings), 'warning')}."
    )
    return [*lines, totals]


def _as_json(verdict: "Verdict") -> dict[str, Any]:
    def diagnostics(found: list["Located"]) -> list[dict[str, Any]]:
        return [{"file": file, "line": each.line, "message": each.cause} for file, each in found]

    return {
        "specs": [
            {
                "file": found.file,
                "configMap": found.configmap,
                **({"rayService": found.service} if found.service else {}),
                "namespace": found.namespace,
                "valid": not found.spec.errors,
                GROUPS_KEY: [group_entry(group) for group in found.spec.groups],
            }
            for found in verdict.specs
        ],
        "errors": diagnostics(verdict.errors),
        "warnings": diagnostics(verdict.warnings),
    }

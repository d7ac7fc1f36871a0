"""`raydrift validate`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from reconciler.cli.options import output_option
from reconciler.errors import ExitStatus
from reconciler.model.desired import Diagnostic
from reconciler.spec.document import decode
from reconciler.spec.reader import GROUPS_KEY
from reconciler.spec.validation import Verdict, check_files
from reconciler.spec.writer import group_entry
from reconciler.text import plural, printable

_MAX_FILE_BYTES = 32 * 1024 * 1024  # `helm template` output holds much besides specs


@click.command(short_help="Check desired specs, offline.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@output_option
def validate(files: tuple[str, ...], output: str | None) -> ExitStatus:
    """Check desired specs without a cluster, and name the file, line and cause of every error.

    A FILE is a bare spec, ConfigMap manifests or `helm template` output; - is standard input.

    \b
    Example:
      helm template ./my-chart | raydrift validate -
    """
    texts: dict[str, str] = {}
    unreadable: list[tuple[str, Diagnostic]] = []
    for file in dict.fromkeys(files):
        name = "<stdin>" if file == "-" else file
        try:
            texts[name] = decode(_read(file))
        except OSError as error:
            unreadable.append((name, Diagnostic(None, f"cannot be read ({error.strerror})")))
    verdict = check_files(texts)
    verdict.errors += unreadable
    click.echo(json.dumps(_as_json(verdict), indent=2) if output == "json" else _as_text(verdict))
    return ExitStatus.INVALID if verdict.errors else ExitStatus.OK


def _read(file: str) -> bytes:
    with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
        data = stream.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise OSError(0, "larger than 32 MiB; a spec may have 1 MiB")
    return data


def _as_text(verdict: Verdict) -> str:
    diagnostics = sorted(
        (file, diagnostic.line or 0, severity, diagnostic.cause)
        for severity, found in (("error", verdict.errors), ("warning", verdict.warnings))
        for file, diagnostic in found
    )
    lines = [
        printable(f"{file}{f':{line}' if line else ''}: {severity}: {cause}")
        for file, line, severity, cause in diagnostics
    ]
    totals = (
        f"{plural(len(verdict.specs), 'spec')} checked: "
        f"{plural(len(verdict.errors), 'error')}, {plural(len(verdict.warnings), 'warning')}."
    )
    return "\n".join([*lines, totals])


def _as_json(verdict: Verdict) -> dict[str, Any]:
    def diagnostics(found: list[tuple[str, Diagnostic]]) -> list[dict[str, Any]]:
        return [{"file": file, "line": each.line, "message": each.cause} for file, each in found]

    return {
        "valid": not verdict.errors,
        "specs": [
            {
                "file": found.file,
                "configMap": found.configmap,
                "namespace": found.namespace,
                "valid": not found.spec.errors,
                GROUPS_KEY: [group_entry(group) for group in found.spec.groups],
            }
            for found in verdict.specs
        ],
        "errors": diagnostics(verdict.errors),
        "warnings": diagnostics(verdict.warnings),
    }

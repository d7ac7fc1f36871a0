"""Writes the parts of docs/reference/ that the code knows, each between two marks in its page."""

import argparse
import inspect
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import yaml

from dashboards.alerts import rules_file
from reconciler.cli.main import raydrift
from reconciler.model.alerts import ALERT_FOR
from reconciler.model.outcome import Report
from reconciler.model.plan import FindingKind, HoldReason
from reconciler.report.render.metrics import ReportCollector, RunFacts

REFERENCE = Path(__file__).resolve().parent / "reference"
DESCRIPTIONS = REFERENCE / "descriptions.yaml"
_PART = re.compile(r"(?s)(<!-- make generate: (\w+) -->\n).*?(<!-- end -->)")
_LONGEST_LIST_OF_COMMANDS = 5


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    return line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))


def _as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def described(kind: str, names: Iterable[str]) -> dict[str, Any]:
    """Gives the description of each name. Stops if one has none, or if one is left over."""
    known = yaml.safe_load(DESCRIPTIONS.read_text())[kind]
    wanted = [str(name) for name in names]
    if missing := [name for name in wanted if not known.get(name)]:
        sys.exit(f"Describe {_as_code(missing)} under `{kind}` in {DESCRIPTIONS}.")
    if unknown := [name for name in known if name not in wanted]:
        sys.exit(f"The code has no {_as_code(unknown)}; remove that from {DESCRIPTIONS}.")
    return {name: known[name] for name in wanted}


def _holds() -> str:
    rows = [(f"`{name}`", *words) for name, words in described("holds", HoldReason).items()]
    return _table(("Hold", "When", "What to do"), rows)


def _findings() -> str:
    rows = [(f"`{name}`", when) for name, when in described("findings", FindingKind).items()]
    return _table(("Finding", "When"), rows)


def _metrics() -> str:
    collected = ReportCollector(Report(), RunFacts(0, 0)).collect()
    help_texts = {metric.name: metric.documentation for metric in collected}
    rows = []
    for name, (labels, *note) in described("metrics", help_texts).items():
        shown = ", ".join(each if each.isupper() else f"`{each}`" for each in labels.split())
        rows.append((f"`{name}`", shown, " ".join([help_texts[name], *note])))
    return _table(("Metric", "Labels", "Value"), rows)


def _alerts() -> str:
    causes = defaultdict(list)
    for name, alert in ALERT_FOR.items():
        causes[alert].append(name)
    (group,) = yaml.safe_load(rules_file(with_opt_in=True))["groups"]
    rows = [
        (
            f"[`{rule['alert']}`](../runbooks.md#{rule['alert'].lower()})",
            rule["labels"]["severity"],
            rule["for"],
            rule["annotations"]["summary"],
            _as_code(causes[rule["alert"]]),
        )
        for rule in group["rules"]
    ]
    table = _table(("Alert", "Severity", "Delay", "Meaning", "Holds and findings"), rows)
    return f"{table}\nBy default, these raise no alert: {_as_code(causes[None])}.\n"


def _option_row(option: click.Option, context: click.Context) -> tuple[str, str]:
    spellings = ", ".join(sorted([*option.opts, *option.secondary_opts], key=len))
    value = "" if option.is_flag else f" {option.make_metavar(context)}"
    if not option.help:
        sys.exit(f"Give the option {spellings} a help text.")
    return f"`{spellings}{value}`" + " †" * bool(option.envvar), option.help


def _note(defaults: dict[str, click.Option]) -> str:
    """Says that an option is required, or gives its default and the commands that have another."""
    first = next(iter(defaults.values()))
    if not first.show_default:
        return " Required." * first.required
    others = [f"{o.default} for `{c}`" for c, o in defaults.items() if o.default != first.default]
    return f" Default: {'; '.join([str(first.default), *others])}."


def _which(commands: Iterable[str]) -> str:
    having = list(commands)
    if len(having) <= _LONGEST_LIST_OF_COMMANDS:
        return _as_code(having)
    return "all but " + _as_code(name for name in raydrift.commands if name not in having)


def _command(name: str, command: click.Command, own_options: list[tuple[str, str]]) -> str:
    text, _, example = inspect.cleandoc(command.help or "").partition("\b\nExample:\n")
    if not example:
        sys.exit(f"Give the help of `{name}` an example.")
    arguments = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
    parts = [
        f"## {name}\n",
        f"`raydrift {name} {arguments}`\n",
        f"{text.strip()}\n",
        f"```sh\n{textwrap.dedent(example)}\n```\n",
    ]
    return "\n".join(parts + [_table(("Option", "Meaning"), own_options)] * bool(own_options))


def _commands() -> str:
    users: dict[tuple[str, str], dict[str, click.Option]] = defaultdict(dict)
    for name, command in raydrift.commands.items():
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                users[_option_row(option, click.Context(command))][name] = option
    shared, own = [], defaultdict(list)
    for (spelling, meaning), options in users.items():
        if len(options) > 1:
            shared.append((spelling, _which(options), meaning + _note(options)))
        else:
            own[next(iter(options))].append((spelling, meaning + _note(options)))
    sections = [_command(name, command, own[name]) for name, command in raydrift.commands.items()]
    return "\n".join([_table(("Option", "Commands", "Meaning"), shared), *sections])


_PARTS: dict[str, Callable[[], str]] = {
    "commands": _commands,
    "holds": _holds,
    "findings": _findings,
    "metrics": _metrics,
    "alerts": _alerts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a page is out of date")
    check = parser.parse_args().check
    pages = {page: page.read_text() for page in sorted(REFERENCE.glob("*.md"))}
    marked = {found[2] for text in pages.values() for found in _PART.finditer(text)}
    if marked != set(_PARTS):
        sys.exit(f"The pages in {REFERENCE} must mark exactly these parts: {_as_code(_PARTS)}.")
    for page, old in pages.items():
        new = _PART.sub(lambda found: f"{found[1]}\n{_PARTS[found[2]]()}\n{found[3]}", old)
        if not check:
            page.write_text(new)
        elif new != old:
            sys.exit(f"docs/reference/{page.name} is out of date; run `make generate`.")


if __name__ == "__main__":
    main()

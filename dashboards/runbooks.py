"""docs/runbooks.md, cut into one text for each section, so that the dashboard can hold them."""

import re
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parent.parent / "docs" / "runbooks.md"
INTRODUCTION = 100  # the id of its panel, which those of the sections follow

_CODE = r"^```.*?^```|`[^`]+`"  # matched only to be passed over


class Runbook(NamedTuple):
    panel: int
    title: str
    text: str

    @property
    def anchor(self) -> str:
        return re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")


def address(panel: int | str) -> str:
    """Gives the URL that shows one panel alone, relative to Grafana's root."""
    return f"d/${{__dashboard.uid}}?viewPanel={panel}"


def split(page: str) -> list[Runbook]:
    """Cuts the page into its introduction and sections. Each section repeats the introduction."""
    found = re.finditer(rf"(?ms){_CODE}|^##? ([^\n]+)", page)
    headings = [each for each in found if each[1]]
    ends = [*(heading.start() for heading in headings[1:]), len(page)]
    parts = [
        Runbook(
            INTRODUCTION + number, heading[1].replace("`", ""), page[heading.end() : end].strip()
        )
        for number, (heading, end) in enumerate(zip(headings, ends, strict=True))
    ]
    panels = {f"#{part.anchor}": part.panel for part in parts}
    first, *sections = (part._replace(text=_relinked(part.text, panels)) for part in parts)
    return [first, *(s._replace(text=f"{s.text}\n\n---\n\n{first.text}") for s in sections)]


def _relinked(text: str, panels: dict[str, int]) -> str:
    """Points links at panels. Grafana cannot open the manual's other pages, so those are named."""

    def replace(link: re.Match[str]) -> str:
        words, target = link.groups()
        if target is None or "://" in target:
            return link[0]
        if target in panels:
            return f"[{words}]({address(panels[target])})"
        path = f"docs/{PAGE.name}{target}" if target.startswith("#") else f"docs/{target}"
        return f"{words} (`{path.removeprefix('docs/../')}`)"

    return re.sub(rf"(?ms){_CODE}|\[([^\[\]]+)\]\(([^)]+)\)", replace, text)

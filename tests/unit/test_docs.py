"""The manual names everything public, and its links lead somewhere."""

import re

import pytest

from reconciler.cli.main import raydrift
from reconciler.model.condition import Reason
from reconciler.model.outcome import Report, State
from reconciler.model.plan import FindingKind, HoldReason
from reconciler.report.render.metrics import ReportCollector, RunFacts
from reconciler.rules.annotations import ANNOTATIONS
from reconciler.spec.reader import GROUP_KEYS
from tests.lab.tools import ROOT

PAGES = [ROOT / "README.md", ROOT / "chart" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONS = {o.opts[0] for o in raydrift.commands["run"].params if not getattr(o, "hidden", True)}
METRICS = [metric.name for metric in ReportCollector(Report(), RunFacts(0, 0)).collect()]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("safety.md", [*HoldReason, *FindingKind]),
        ("commands.md", [*OPTIONS, *State]),
        ("status.md", [*Reason]),
        ("metrics.md", METRICS),
        ("spec.md", [*ANNOTATIONS, *GROUP_KEYS]),
    ],
)
def test_each_public_name_is_documented(page, names):
    documented = re.findall(r"`([^` \n]+)[` ]", (ROOT / "docs" / page).read_text())
    assert set(names) - set(documented) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        headings = re.findall(r"(?m)^#+ (.*)", text.lower())
        slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, f"{path}#{anchor}"

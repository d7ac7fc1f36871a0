"""The manual names everything public, its links lead somewhere, and its commands are tested."""

import re

import pytest

from docs import generate
from reconciler.model.condition import Reason
from reconciler.model.health import HealthState
from reconciler.model.outcome import State
from reconciler.model.plan import HoldReason
from reconciler.rules.annotations import ANNOTATIONS
from reconciler.spec.reader import GROUP_KEYS
from tests.lab.recipes import DOCS, PAGES, blocks_in, sections_in
from tests.lab.tools import ROOT

README = ROOT / "README.md"
# These need a chart repository, or have a test that finds its block by a word in it.
NOT_FOLLOWED_BY_TITLE = {"With kube-prometheus-stack", "Argo CD"}


def name_of(file):
    return str(file.relative_to(ROOT))


def anchors_in(page):
    headings = (title.lower() for title, _ in sections_in(page.read_text()))
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def files_that_name_a_page():
    files = (
        f for folder in ("reconciler", "chart", "dashboards") for f in (ROOT / folder).rglob("*")
    )
    texts = (f for f in files if f.is_file() and f.suffix != ".pyc")
    return sorted(file for file in texts if "docs/" in file.read_text())


@pytest.mark.parametrize(
    ("page", "names"),
    [("output.md", [*State, *HealthState, *Reason]), ("spec.md", [*ANNOTATIONS, *GROUP_KEYS])],
)
def test_each_public_name_is_documented(page, names):
    documented = re.findall(r"`([^` \n]+)[` ]", (DOCS / "reference" / page).read_text())
    assert set(names) - set(documented) == set()


def test_the_generator_refuses_a_hold_with_no_description():
    with pytest.raises(SystemExit, match="Describe `new-hold`"):
        generate.described("holds", [*HoldReason, "new-hold"])


def test_the_generator_refuses_a_description_of_no_hold():
    with pytest.raises(SystemExit, match="The code has no `paused`"):
        generate.described("holds", set(HoldReason) - {HoldReason.PAUSED})


@pytest.mark.parametrize("page", [README, ROOT / "chart" / "README.md", *PAGES], ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file()
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"


@pytest.mark.parametrize("file", files_that_name_a_page(), ids=name_of)
def test_messages_and_comments_name_pages_and_headings_that_exist(file):
    pointer = r'(?:"([^"\n]+)" in )?(docs/[\w/-]+\.md)(?:#([\w-]+))?'
    for title, path, anchor in re.findall(pointer, file.read_text()):
        assert (ROOT / path).is_file()
        assert not anchor or anchor in anchors_in(ROOT / path)
        assert not title or title in dict(sections_in((ROOT / path).read_text()))


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES if f"]({name_of(page)})" not in README.read_text()] == []


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.parent.name != "reference" and page.name != "runbooks.md"],
    ids=name_of,
)
def test_each_block_of_commands_is_in_a_section_that_a_test_follows(page):
    """The runbooks and the examples of `--help` have tests of their own."""
    tests = "".join(file.read_text() for file in (ROOT / "tests").rglob("*.py"))
    titles = {*re.findall(r'follow\(\s*"([^"]+)"', tests), *NOT_FOLLOWED_BY_TITLE}
    text = page.read_text()
    followed = "".join(section for title, section in sections_in(text) if title in titles)
    steps = [block for language, block in blocks_in(text) if language == "sh"]
    assert [step for step in steps if step not in followed] == []

"""An annotation is read up to its limit, refused past it, and never written past it."""

import json
import re
from datetime import UTC, datetime

import pytest

from reconciler.base.errors import RaydriftError
from reconciler.model.counts import Counts
from reconciler.model.release import Release
from reconciler.model.replacement import Replacement
from reconciler.model.temporary import Override, Term
from reconciler.observe.decode import decode_cluster
from reconciler.rules.annotations import CLUSTER_LIMITS, SERVICE_LIMITS
from reconciler.spec.annotations import read_settings
from reconciler.spec.owed import read_replacements, write_owed
from reconciler.spec.release import write_release
from reconciler.spec.temporary import read_overrides, write_overrides
from tests.lab.snapshots import NOW
from tests.lab.tenants import OVERRIDE, OWED, overrides, owed_lines
from tests.lab.tools import ROOT

LATER = datetime(2999, 1, 1, tzinfo=UTC)


def cluster_with(annotations):
    meta = {"name": "c", "namespace": "ns", "uid": "c", "generation": 1, "annotations": annotations}
    return decode_cluster({"metadata": meta | {"creationTimestamp": LATER.isoformat()}})


@pytest.mark.parametrize(("key", "limit"), SERVICE_LIMITS.items())
def test_a_service_is_invalid_past_a_limit(key, limit):
    (error,) = read_settings("llm", {key: "x" * (limit + 1)}, {}).errors
    assert error.startswith(f"annotation {key} has more than {limit:,} characters")


@pytest.mark.parametrize(("key", "limit"), CLUSTER_LIMITS.items())
def test_a_clusters_annotation_is_read_up_to_its_limit_and_not_kept_past_it(key, limit):
    assert cluster_with({key: "x" * limit}).too_long == ()
    refused = cluster_with({key: "x" * (limit + 1)})
    assert [name for name, _ in refused.too_long] == [key]
    assert "xxx" not in repr(refused)


@pytest.mark.parametrize(("key", "limit"), (SERVICE_LIMITS | CLUSTER_LIMITS).items())
def test_the_manual_states_each_limit(key, limit):
    section = (ROOT / "docs/reference/spec.md").read_text().partition("## Limits")[2]
    assert re.search(rf"`{key}`.* \| {limit:,} characters", section)


def test_a_hundred_overrides_are_read_and_one_more_is_refused():
    assert len(read_settings("llm", {OVERRIDE: overrides(100)}, {}).overrides) == 100
    (error,) = read_settings("llm", {OVERRIDE: overrides(101)}, {}).errors
    assert "length <= 100" in error


def test_two_hundred_lines_are_read_and_one_more_is_refused():
    assert len(cluster_with({OWED: owed_lines(200)}).owed) == 200
    assert cluster_with({OWED: owed_lines(201)}).too_long


def test_a_pause_holds_also_beside_too_many_annotations():
    annotations = {f"a{n}": "" for n in range(199)} | {
        "raydrift.io/paused-until": LATER.isoformat()
    }
    assert read_settings("llm", annotations, {}).errors == ()
    settings = read_settings("llm", annotations | {"one-more": ""}, {})
    assert settings.errors == ("it has more than 200 annotations",)
    assert settings.paused_until == LATER


@pytest.mark.parametrize(("length", "by"), [(8192, "ana"), (8193, "")])
def test_a_pause_note_is_ignored_past_its_limit(length, by):
    note = json.dumps({"until": LATER.isoformat(), "by": "ana"}).ljust(length)
    annotations = {"raydrift.io/paused-until": LATER.isoformat(), "notes.raydrift.io/pause": note}
    assert read_settings("llm", annotations, {}).pause_at(NOW).by == by


def test_scale_stores_no_more_overrides_than_a_run_reads():
    term = Term(LATER, "b" * 200, "r" * 200)
    many = [Override(f"{n:063}", 1, term, recorded=True) for n in range(101)]
    assert len(read_overrides(write_overrides(many[:100]))) == 100
    with pytest.raises(RaydriftError, match="may have 100 overrides"):
        write_overrides(many)


def test_a_run_records_no_more_than_a_run_reads():
    def replacing(pods):
        return {"gpu": Replacement(frozenset(f"{n:060}" for n in range(pods)), LATER)}

    assert read_replacements(write_owed({}, replacing(1000))) == replacing(1000)
    with pytest.raises(RaydriftError, match="fewer workers or groups"):
        write_owed({}, replacing(1100))
    with pytest.raises(RaydriftError, match="/released has more than"):
        write_release(Release(1, {f"{n:063}": Counts(1, 1, 1) for n in range(1000)}))

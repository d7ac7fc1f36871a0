from datetime import UTC, datetime

import pytest

from reconciler.model.desired import Mode, Settings, Source
from reconciler.spec.annotations import read_settings


def test_without_annotations_a_service_is_enforced_from_its_workers_configmap():
    others = dict.fromkeys(["ray.io/mode", "raydrift.example.com/team", "source"], "x")
    assert read_settings("llm", others, {}) == Settings("llm-workers")


def test_each_annotation_is_read():
    annotations = {
        "raydrift.io/configmap": "shared.counts",
        "raydrift.io/source": "rayservice",
        "raydrift.io/mode": "observe",
        "raydrift.io/paused-until": "2030-01-31t19:00:00.000+01:00",
    }
    until = datetime(2030, 1, 31, 18, tzinfo=UTC)
    expected = Settings("shared.counts", Source.RAYSERVICE, Mode.OBSERVE, until)
    assert read_settings("llm", annotations, {}) == expected


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("raydrift.io/mode", "obsrve", "expected enforce or observe"),
        ("raydrift.io/mode", "", "expected enforce or observe"),
        ("raydrift.io/source", "helm", "expected configmap or rayservice"),
        ("raydrift.io/configmap", "other/counts", "in the service's namespace"),
        ("raydrift.io/configmap", "..", "in the service's namespace"),
        ("raydrift.io/paused-until", "2h", "RFC 3339"),
        ("raydrift.io/paused-until", "2030-01-31", "RFC 3339"),
        ("raydrift.io/paused-until", "2030-01-31T18:00:00", "RFC 3339"),
        ("raydrift.io/paused-until", "2030-02-31T18:00:00Z", "RFC 3339"),
        ("raydrift.io/paused-until", "9999-12-31T23:59:59-10:00", "RFC 3339"),
        (
            "raydrift.io/pause-until",
            "2030-01-31T18:00:00Z",
            "did you mean raydrift.io/paused-until?",
        ),
        ("raydrift/paused-until", "2030-01-31T18:00:00Z", "did you mean raydrift.io/paused-until?"),
        ("raydirft.io/mode", "observe", "did you mean raydrift.io/mode?"),
        ("ray-drift.io/mode", "observe", "did you mean raydrift.io/mode?"),
        ("raydrift.io.mode", "observe", "did you mean raydrift.io/mode?"),
        ("raydrift.io/enabled", "false", "it must be a label"),
    ],
)
def test_an_annotation_that_cannot_be_understood_is_an_error(key, value, advice):
    (error,) = read_settings("llm", {key: value}, {}).errors
    assert advice in error


def test_a_setting_given_as_a_label_is_an_error_and_not_ignored():
    (error,) = read_settings("llm", {}, {"raydrift.io/mode": "observe"}).errors
    assert error == "raydrift.io/mode is set as a label; it must be an annotation"

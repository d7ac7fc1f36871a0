"""The work of `validate` grows with its input and no faster."""

import sys

import pytest

from tests.lab import shapes
from tests.lab.inputs import check_files

SHAPES = shapes.VALID | shapes.OTHERS


def lines_run(files):
    """Unlike calls, lines also count the rounds of a loop that calls nothing."""
    count = 0

    def trace(_frame, _event, _argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        check_files(files)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("namespaces", shapes.NAMESPACES)
@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_input_is_four_times_the_work(shape, namespaces):
    small, large = (SHAPES[shape](size, shapes.NAMESPACES[namespaces]) for size in (25, 100))
    check_files(small)  # what is done only once must not count for the small one
    assert lines_run(large) < 4.1 * lines_run(small)


@pytest.mark.parametrize("shape", shapes.VALID)
def test_every_spec_of_a_large_input_is_checked(shape):
    verdict = check_files(shapes.VALID[shape](30, lambda _: None))
    assert verdict.errors == []
    assert len(verdict.specs) == 30


def environments(count, file):
    """Each has a group of its own, so a service with another's ConfigMap is an error."""
    files = {}
    for n in range(count):
        spec = shapes.SPEC.replace("gpu", f"g{n}")
        files[file.format(n=n, part="ray")] = shapes.service("llm", groups=[f"g{n}"])
        files[file.format(n=n, part="config")] = shapes.configmap("llm-workers", spec=spec)
    return files


def test_a_service_gets_the_configmap_below_the_nearest_common_folder():
    verdict = check_files(environments(3, "env{n}/{part}/llm.yaml"))
    assert verdict.errors == []
    assert verdict.warnings == []


def test_equally_near_configmaps_are_each_checked_against_each_service():
    verdict = check_files(environments(10, "{part}/{n}.yaml"))
    assert [bool(each.spec.errors) for each in verdict.specs] == [True] * 10
    assert "not every pair" not in str(verdict.warnings)


def test_a_crowd_of_namesakes_is_not_cut_short_in_silence():
    verdict = check_files(environments(11, "{part}/{n}.yaml"))
    assert "11 services that may use any of 11 ConfigMaps llm-workers" in str(verdict.warnings)

"""Whatever runs, what `adopt` prints is valid beside the RayService, and changes nothing."""

from dataclasses import replace

from hypothesis import example, given
from hypothesis import strategies as st

from reconciler.model.counts import MAX_COUNT
from reconciler.model.snapshot import Key
from reconciler.plan.adopt.service import plan_adoption
from reconciler.spec.writer import configmap_manifest
from tests.lab.inputs import check_files, service_text
from tests.lab.snapshots import cluster, layout, plan, snapshot

small = st.integers(0, 3)
in_order = st.lists(small, min_size=3, max_size=3).map(sorted).map(lambda n: (n[1], n[0], n[2]))
counts = st.one_of(in_order, in_order, st.tuples(*[small | st.sampled_from([-1, MAX_COUNT])] * 3))
odd_names = st.sampled_from(["no", "~", "<nil>", "<<", "a\u00a0b", " a", "", "a\nb", "010", "群"])


@st.composite
def layouts(draw):
    """The service's groups and whether it autoscales, then those of its clusters."""
    names = ["gpu", draw(odd_names | st.text(max_size=4))]
    groups = st.fixed_dictionaries(
        {"gpu": counts}, optional=dict.fromkeys({*names} - {"gpu"}, counts)
    )
    autoscaling = st.sampled_from([False, False, True])
    return draw(st.lists(st.tuples(groups, autoscaling), min_size=1, max_size=3))


@given(layouts())
@example([({"gpu": (1, 1, 2)}, False), ({"gpu": (3, 1, 4)}, False), ({"gpu": (3, 1, 5)}, False)])
def test_what_adopt_prints_passes_validate_and_changes_nothing(given_layouts):
    (own, autoscaling), *live = given_layouts
    clusters = [cluster(groups, f"c{n}", auto) for n, (groups, auto) in enumerate(live)]
    view = snapshot({}, *clusters, layout=layout(own, autoscaling))
    adoption = plan_adoption(view)
    if not adoption.groups:
        assert any("left out" in note for note in adoption.notes)
        return
    printed = configmap_manifest(Key("ns", "llm-workers"), adoption.groups)
    alone = check_files({"cm": printed})
    assert alone.errors == []
    assert alone.warnings == []
    service = service_text(own, enableInTreeAutoscaling=autoscaling)
    beside = check_files({"cm": printed, "service": service})
    assert beside.errors == []
    assert bool(beside.warnings) == any("own counts differ" in note for note in adoption.notes)
    result = plan(replace(view, desired=alone.specs[0].spec))
    assert not result.spec_problems
    assert not any(each.drifted for each in result.clusters)


def test_a_service_with_more_groups_than_a_spec_may_have_is_not_adopted():
    adoption = plan_adoption(snapshot({}, cluster({f"g{n}": (1, 1, 1) for n in range(1001)})))
    assert adoption.groups == ()
    assert "more than 1,000 groups" in adoption.notes[0]

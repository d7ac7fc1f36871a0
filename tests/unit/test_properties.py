"""What holds for any counts, any limits and any bytes."""

import itertools
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from reconciler.act.json_patch import build_patch
from reconciler.model.counts import FIELDS, MAX_COUNT, Counts, Field
from reconciler.model.desired import ScaleDown, Spec
from reconciler.model.layout import Group
from reconciler.model.policy import Policy
from reconciler.spec.document import decode
from reconciler.spec.reader import read_spec
from tests.lab.inputs import check_files
from tests.lab.snapshots import NOW, cluster, plan, snapshot

small = st.integers(0, 8)
any_counts = st.tuples(*[small | st.sampled_from([-1, MAX_COUNT])] * 3)
in_order = st.lists(small, min_size=3, max_size=3).map(sorted).map(lambda n: (n[1], n[0], n[2]))
NAMES = ("a", "b", "c")


@st.composite
def snapshots(draw):
    def groups():
        return [
            Group(
                name,
                Counts(*draw(st.one_of(in_order, in_order, any_counts))),
                hosts=draw(st.sampled_from([1, 1, 2, 0, None])),
                suspend=draw(st.sampled_from([None, None, None, True])),
            )
            for name in draw(st.permutations(NAMES))[: draw(st.integers(1, 3))]
        ]

    clusters = [
        cluster(
            groups(),
            name,
            autoscaling=draw(st.booleans()),
            operator_version=draw(st.sampled_from(["v1.7.0", "v1.7.0", None])),
        )
        for name in ("active", "pending")[: draw(st.integers(1, 2))]
    ]
    kept = st.sampled_from([True, True, True, False])
    desired = {
        name: [count if draw(kept) else None for count in draw(in_order)]
        for name in NAMES
        if draw(kept)
    }
    return snapshot(desired, *clusters, incremental=not draw(kept))


limits = st.fixed_dictionaries(
    {
        "max_scale_down": st.none() | st.integers(0, 3),
        "max_workers": st.none() | st.integers(0, 30),
        "scale_down": st.sampled_from(ScaleDown),
    }
)
denied = st.sampled_from([(), (), ("active",)])


def running(counts):
    """KubeRay's clamp, written apart from the product's."""
    if counts.minimum > counts.maximum or counts.replicas > counts.maximum:
        return max(counts.maximum, 0)
    return max(counts.minimum, counts.replicas, 0)


def carried_out(view, result):
    def after(live):
        (moves,) = (each for each in result.clusters if each.cluster is live)
        new = {group.name: group.target for group in moves.groups}
        groups = tuple(replace(g, counts=new.get(g.name, g.counts)) for g in live.layout.groups)
        return replace(live, layout=replace(live.layout, groups=groups))

    return replace(view, clusters=tuple(map(after, view.clusters)))


@given(snapshots(), limits, denied)
def test_every_step_is_valid_and_within_the_scale_down_limit(view, policy, no_shrink):
    for each in plan(view, no_shrink, **policy).clusters:
        allowance = 0 if each.cluster.name in no_shrink else policy["max_scale_down"]
        for group in (group for group in each.groups if group.moves):
            live, target = group.live.counts, group.target
            assert target.minimum <= target.maximum
            assert all(0 <= change.new <= MAX_COUNT for change in group.changes_to(target))
            if target.replicas != live.replicas:
                assert target.minimum <= target.replicas <= target.maximum
            left = (
                min(running(live), target.maximum)
                if group.observed.autoscaling
                else running(target)
            )
            assert allowance is None or running(live) - left <= allowance


@given(snapshots(), limits, denied)
def test_a_patch_writes_only_managed_counts_and_no_autoscaled_replicas(view, policy, no_shrink):
    wanted = {group.name: group.counts for group in view.desired.groups}
    for each in plan(view, no_shrink, **policy).clusters:
        layout = each.cluster.layout
        allowed = {
            f"/spec/workerGroupSpecs/{position}/{field}"
            for position, group in enumerate(layout.groups)
            for field in wanted.get(group.name, ())
            if not group.suspend and not (layout.autoscaling and field is Field.REPLICAS)
        }
        patch = build_patch(each, "service", Policy(**policy), NOW)
        assert {operation["op"] for operation in patch} <= {"test", "add"}
        written = {operation["path"] for operation in patch if operation["op"] == "add"}
        assert written <= allowed | {"/metadata/annotations/raydrift.io~1patched"}


@given(snapshots(), limits)
def test_no_step_raises_a_cluster_above_the_worker_limit(view, policy):
    result = plan(view, **policy)
    if result.errors or policy["max_workers"] is None:
        return
    for before, after in zip(view.clusters, carried_out(view, result).clusters, strict=True):
        assert after.layout.pods <= max(before.layout.pods, policy["max_workers"])


@given(snapshots(), limits)
def test_runs_reach_a_fixed_point_where_all_drift_has_a_hold(view, policy):
    live = [g.counts for each in view.clusters for g in each.layout.groups]
    if policy["max_scale_down"] and any(running(counts) == MAX_COUNT for counts in live):
        policy["max_scale_down"] = MAX_COUNT // 3  # or the steps would take too long
    result = plan(view, **policy)
    was_valid = not result.errors
    for runs in itertools.count():
        if not result.moves:
            break
        assert runs < 30
        view = carried_out(view, result)
        result = plan(view, **policy)
    assert was_valid == (not result.errors)
    assert all(each.drifted == bool(each.holds) for each in result.clusters)


PIECES = [
    *("workerGroupSpecs:", "groupName: ", "groupName: a", "replicas: ", "maxReplicas: ", "<<: "),
    *("\n", "\n- ", "\n  ", "\t", "[", "]", "{", "}", ",", ": ", "? ", "'", '"', "|", "#", "---"),
    *("&a ", "*a", "!!int ", "!x ", "!<%ff> ", "2", "1e9", "\\ud800", "\x85", "\u2028", "\ufeff"),
    *("\nkind: ConfigMap", "\nkind: RayService", "\ndata: ", "workers.yaml: ", "\nitems: "),
    *("\nbinaryData: ", "\nmetadata: ", "%YAML 1.1", "%TAG "),
]
yaml_like = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
inputs = st.one_of(
    st.binary(),
    st.text().map(str.encode),
    yaml_like.map(str.encode),
    yaml_like.map(lambda rest: f"workerGroupSpecs:\n- groupName: a\n  {rest}".encode()),
)


@given(inputs)
def test_any_bytes_give_a_spec_or_a_clear_error(data):
    spec = read_spec(decode(data), "spec")
    assert isinstance(spec, Spec)
    assert bool(spec.groups) != bool(spec.errors)
    assert all(error.cause.isprintable() and len(error.cause) < 1200 for error in spec.errors)
    for group in spec.groups:
        assert set(group.counts) <= set(FIELDS)
        assert all(0 <= count <= MAX_COUNT for count in group.counts.values())


@given(inputs)
def test_any_file_gets_a_verdict(data):
    verdict = check_files({"file": decode(data)})
    assert verdict.specs or verdict.errors

"""`graceful` with models and replicas that span several workers."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from reconciler.model.ray import Need, OnDrain, Work
from tests.lab.draining import (
    ACTOR,
    DRAINED,
    GPU,
    IDLE,
    IN_ZONE_A,
    PENDING,
    SERVING,
    Summary,
    fleet,
    plan,
    summary,
)

NOTHING = {}


class Model(NamedTuple):
    spare: list
    desired: int
    drains: str = ""
    change: dict = NOTHING  # to the model's Work


@pytest.mark.parametrize(
    Model._fields,
    [
        Model(spare=[IDLE, IDLE], desired=0, drains="serving-0 actor-1"),
        Model(spare=[IDLE, IDLE], desired=1, drains="serving-0"),
        Model(spare=[IDLE], desired=0),
        Model(spare=[IDLE, IDLE], desired=0, change={"needs": (Need({"GPU": 2}),)}),
        Model(
            spare=[IDLE],
            desired=0,
            change={"needs": (Need({"GPU": 0.5}),) * 2},
            drains="serving-0 actor-1",
        ),
        Model(spare=[IDLE], desired=0, change={"needs": (Need({"GPU": 0.5}),) * 2, "apart": True}),
        Model(
            spare=[IDLE, IDLE], desired=0, change={"needs": (Need(GPU), Need(GPU, ((IN_ZONE_A,),)))}
        ),
        Model(
            spare=[IDLE, IDLE],
            desired=0,
            change={"needs": (Need(GPU), Need(GPU, ((IN_ZONE_A,), ())))},
            drains="serving-0 actor-1",
        ),
        Model(spare=[IDLE, IDLE], desired=0, change={"serve_state": "STARTING"}),
    ],
)
def test_a_model_on_two_workers_moves_whole_and_with_its_first(spare, desired, change, drains):
    workers, ray_state = fleet(gpu=[SERVING, ACTOR], spare=spare)
    model = Work(
        "it",
        OnDrain.MOVES,
        frozenset(["serving-0", "actor-1"]),
        frozenset(["serving-0"]),
        (Need(GPU),) * 2,
    )
    nodes = tuple(
        replace(n, labels={"zone": "a"}) if n.id in model.nodes else n for n in ray_state.nodes
    )
    ray_state = replace(ray_state, nodes=nodes, work=(replace(model, **change),))
    planned = plan(workers, ray_state, {"gpu": desired, "spare": len(spare)})
    assert summary(planned).removes == ""
    assert summary(planned).drains == drains


class TwoHosts(NamedTuple):
    gpu: list  # each pair is one replica
    desired: int
    target: int
    removes: str = ""
    drains: str = ""
    holds: str = ""


@pytest.mark.parametrize(
    TwoHosts._fields,
    [
        TwoHosts(
            gpu=[SERVING, ACTOR, IDLE, IDLE],
            desired=1,
            target=1,
            removes="idle-2 idle-3",
            drains="idle-2 idle-3",
        ),
        TwoHosts(
            gpu=[SERVING, IDLE, IDLE, ACTOR],
            desired=1,
            target=2,
            drains="serving-0 idle-1",
            holds="draining",
        ),
        TwoHosts(gpu=[ACTOR, IDLE, IDLE, ACTOR], desired=1, target=2, holds="workers-busy"),
        TwoHosts(
            gpu=[SERVING, ACTOR, IDLE, PENDING],
            desired=1,
            target=1,
            removes="idle-2 pending-3",
            drains="idle-2",
        ),
        TwoHosts(
            gpu=[SERVING, ACTOR, DRAINED, IDLE],
            desired=1,
            target=1,
            removes="drained-2 idle-3",
            drains="idle-3",
        ),
        # work landed on one host in time
        TwoHosts(gpu=[SERVING, ACTOR, DRAINED, ACTOR], desired=1, target=2, holds="workers-busy"),
    ],
)
def test_a_replica_of_two_hosts_goes_whole(gpu, desired, target, removes, drains, holds):
    got = summary(plan(*fleet(hosts=2, gpu=gpu), {"gpu": desired}, hosts=2))
    assert got == Summary((target,), removes, drains, holds)


def test_hosts_that_no_label_groups_are_held():
    workers, ray_state = fleet(hosts=2, gpu=[IDLE] * 4)
    planned = plan(tuple(replace(w, replica=None) for w in workers), ray_state, {"gpu": 1}, hosts=2)
    assert summary(planned) == Summary(sizes=(2,), holds="workers-busy")

"""A simulated cluster of which one node is leaving."""

from datetime import timedelta

from reconciler.model.evacuation import Evacuation
from reconciler.model.policy import Policy
from tests.unit.replacing import World
from tests.unit.snapshots import NOW

HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
UNMANAGED = (None, None, None)


def evacuating(max_surge=1, **more):
    return Policy(evacuation=Evacuation(HOUR, max_surge), **more)


def world_of(serving=1, idle=0, **more):
    """The first worker's node was cordoned at NOW, a minute ago."""
    usual = {"policy": evacuating(), "leaving": {"node-0": NOW}, "now": NOW + MINUTE}
    return World.of(serving, idle, **usual | more)

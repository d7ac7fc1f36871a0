"""Whatever happens during replacements and evictions, the spares stay few and the counts return."""

from dataclasses import replace
from datetime import timedelta

from hypothesis import example, given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.policy import Policy
from tests.lab.replacing import LATER, World
from tests.lab.snapshots import LONG_AGO, NOW, reasons

UNMANAGED = (None, None, None)
EVENTS = st.one_of(
    st.tuples(st.just("run"), st.sampled_from([1, 2, 3, 12])),
    st.tuples(st.sampled_from(["tick", "tick", "room", "pause", "roll"]), st.none()),
    st.tuples(st.just("ask"), st.integers(0, 3)),
    st.tuples(st.just("evict"), st.tuples(st.integers(0, 5), st.booleans())),
    st.tuples(st.just("resize"), st.integers(-1, 2)),
    st.tuples(st.just("wait"), st.sampled_from([1, 40])),
)


class Story:
    """What happens around a world, one event at a time."""

    def __init__(self, world, max_surge):
        self.world, self.max_surge = world, max_surge
        self.size = self.most = world.counts.replicas
        self.evictions = 0

    def run(self, steps):
        self.world.run(steps=steps)

    def tick(self, _):
        self.world.tick()

    def room(self, _):
        self.world.room = not self.world.room

    def pause(self, _):
        self.world.settings = (
            {} if self.world.settings else {"paused_until": NOW + timedelta(days=99)}
        )

    def roll(self, _):
        """As with keepCounts: the new cluster has the counts and the record, and only new pods."""
        world = self.world
        fresh = {"drained": False, "node": "other", "created": LONG_AGO, "gone_by": None}
        busy_first = sorted(world.pods.items(), key=lambda each: not each[1].serving)
        allowed = busy_first[: world.counts.room(world.autoscaling)]
        world.pods = {f"r{name}": replace(pod, **fresh) for name, pod in allowed}

    def ask(self, number):
        self.world.run([f"old-{number}-bbbbb"], self.max_surge, steps=1)

    def evict(self, which):
        number, sigterm = which
        if pods := sorted(self.world.pods):
            self.world.evict(pods[number % len(pods)], sigterm=sigterm)
            self.evictions += 1

    def resize(self, idle):
        """With fewer than none, busy workers hold the shrink back."""
        if self.world.desired != UNMANAGED:
            self.size = max(0, self.world.serving + self.world.waiting + idle)
            self.world.desired, self.most = (self.size, 0, self.size), max(self.most, self.size)

    def wait(self, minutes):
        self.world.now += timedelta(minutes=minutes)


@given(
    serving=st.integers(0, 3),
    idle=st.integers(0, 2),
    max_surge=st.integers(1, 3),
    managed=st.booleans(),
    autoscaling=st.booleans(),
    max_workers=st.sampled_from([None, 6]),
    events=st.lists(EVENTS, max_size=30),
)
@example(  # spares that a waiting shrink absorbs must not make the count flap
    serving=2,
    idle=1,
    max_surge=3,
    managed=True,
    autoscaling=False,
    max_workers=None,
    events=[("ask", 0), ("ask", 1), ("resize", 0), ("ask", 2)],
)
@example(  # a maximum that falls below the pods that exist must not hide an evicted one
    serving=2,
    idle=1,
    max_surge=1,
    managed=True,
    autoscaling=True,
    max_workers=None,
    events=[("resize", -1), ("evict", (0, False)), ("run", 3), ("ask", 1)],
)
def test_never_more_spares_than_allowed_and_always_back(
    serving, idle, max_surge, managed, autoscaling, max_workers, events
):
    """The world itself fails if a worker is named or deleted while it serves."""
    desired = (serving + idle, 0, serving + idle) if managed else UNMANAGED
    policy = Policy(max_workers=max_workers)
    world = World.of(serving, idle, desired=desired, autoscaling=autoscaling, policy=policy)
    story = Story(world, max_surge)
    for event, number in events:
        getattr(story, event)(number)
        assert world.counts.room(autoscaling) <= story.most + max_surge + story.evictions
    world.room, world.settings = True, {}
    world.settle(15)
    world.now += timedelta(minutes=10)  # any pod that got no successor is killed by then
    holds = reasons(world.settle(15))
    assert holds == ["workers-busy"] * (story.size < world.serving)
    size = max(story.size, world.serving)
    assert world.counts.room(autoscaling) == size
    assert world.counts.maximum == size
    assert world.record == ""
    assert autoscaling or len(world.pods) == size
    assert world.serving == serving or (story.evictions and story.size < serving)
    assert world.ending == set()
    assert not [pod for pod in world.pods.values() if pod.drained]


EVENTS_OF_ONE_REQUEST = st.one_of(
    st.tuples(st.just("run"), st.sampled_from([1, 2, 3, 12])),
    st.tuples(st.sampled_from(["tick", "tick", "room", "pause", "vanish"]), st.none()),
    st.tuples(st.just("resize"), st.integers(0, 2)),
)


@given(
    serving=st.integers(0, 3),
    idle=st.integers(0, 2),
    chosen=st.sets(st.integers(0, 4), min_size=1),
    max_surge=st.integers(1, 2),
    managed=st.booleans(),
    autoscaling=st.booleans(),
    events=st.lists(EVENTS_OF_ONE_REQUEST, max_size=25),
)
def test_one_request_replaces_every_chosen_worker_and_the_counts_return(
    serving, idle, chosen, max_surge, managed, autoscaling, events
):
    size = serving + idle
    world = World.of(
        serving, idle, desired=(size, 0, size) if managed else UNMANAGED, autoscaling=autoscaling
    )
    pods, most = {f"old-{n}-bbbbb" for n in chosen}, size
    world.run(pods, max_surge, steps=1)
    for event, number in events:
        if event == "run":
            world.run(steps=number)
        elif event == "tick":
            world.tick()
        elif event == "room":
            world.room = not world.room
        elif event == "pause":
            world.settings = {} if world.settings else {"paused_until": LATER}
        elif event == "vanish" and not world.pods.get(min(pods), world).serving:
            world.pods.pop(min(pods), None)
        elif event == "resize" and managed and not autoscaling:
            size = serving + number
            world.desired, most = (size, 0, size), max(most, size)
        assert world.counts.room(autoscaling) <= most + max_surge
    world.room, world.settings = True, {}
    assert world.settle(20).holds == ()
    assert world.counts == Counts(size, 0, size)
    assert world.record == ""
    assert autoscaling or len(world.pods) == size
    assert world.serving == serving
    assert not [name for name, pod in world.pods.items() if name in pods or pod.drained]

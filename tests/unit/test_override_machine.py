"""Any order of scales, ends, edits, rolls and runs, against an oracle that has no record."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.lab.overriding import (
    HOUR,
    after_run,
    ended,
    live,
    rolled,
    scaled,
    with_settings,
    with_spec,
    written,
)
from tests.lab.snapshots import NOW, cluster, snapshot

SIZES = st.integers(0, 9)


class Oracle:
    """A group has an override's size while that lasts, and otherwise the size that it is owed."""

    def __init__(self, size):
        self.usual, self.override, self.spec = size, None, None

    def after_run(self):
        if self.override is None and self.spec is not None:
            self.usual = self.spec
        return self.usual if self.override is None else self.override


class Overrides(RuleBasedStateMachine):
    """The size is `replicas`, or under autoscaling the minimum. The maximum starts out too low."""

    @initialize(size=st.integers(0, 4), autoscaling=st.booleans())
    def start(self, size, autoscaling):
        self.autoscaling, self.oracle = autoscaling, Oracle(size)
        self.own = {"gpu": self.counts(size, 4), "cpu": (1, 0, 9)}
        self.view = snapshot({}, cluster(self.own, autoscaling=autoscaling))
        self.paused = self.edited = False

    def counts(self, size, maximum):
        return (0, size, maximum) if self.autoscaling else (size, 0, maximum)

    @property
    def size(self):
        return live(self.view)["gpu"][self.autoscaling]

    @rule(size=SIZES)
    def scale(self, size):
        self.view, self.oracle.override = scaled(self.view, gpu=size), size

    @rule(
        how=st.sampled_from(["it expires", "resume, or kubectl replace"]),
        hours=st.sampled_from([0, 9999]),
    )
    def end(self, how, hours):
        expired, removed = ended(self.view, hours * HOUR), with_settings(self.view, overrides=())
        self.view, self.oracle.override = expired if how == "it expires" else removed, None

    @rule(size=st.none() | st.integers(0, 4))
    def edit_the_spec(self, size):
        counts = (None, size, None) if self.autoscaling else (size, None, None)
        self.view = with_spec(self.view, {} if size is None else {"gpu": counts})
        self.oracle.spec = size

    @precondition(lambda self: not self.edited)  # a second edit could undo the first, unseen
    @rule(size=st.integers(0, 4))
    def set_by_hand(self, size):
        self.edited = True
        if size != self.size:  # writing the same number again is no edit
            self.view = written(self.view, {"gpu": self.counts(size, live(self.view)["gpu"][2])})
            self.oracle.usual = size

    @rule(size=SIZES)
    def edit_another_group(self, size):
        self.view = written(self.view, {"cpu": (size, 0, 9)})

    @rule(keep_counts=st.booleans())
    def roll_or_rewrite(self, keep_counts):
        if keep_counts:
            self.view = rolled(
                self.view, live(self.view), self.own, owed=self.view.clusters[0].owed
            )
        else:
            self.view = rolled(self.view, self.own, self.own)
            self.oracle.usual = self.size

    @rule(paused=st.booleans())
    def pause(self, paused):
        self.paused = paused
        self.view = with_settings(self.view, paused_until=NOW + HOUR if paused else None)

    @precondition(lambda self: self.paused)
    @rule()
    def run_while_paused(self):
        assert after_run(self.view) == self.view

    @precondition(lambda self: not self.paused)
    @rule(step=st.sampled_from([None, 1, 3]))
    def run_until_done(self, step):
        self.edited = False
        for _ in range(10 if step else 1):
            self.view = after_run(self.view, max_scale_down=step)
        assert self.size == self.oracle.after_run()
        assert after_run(self.view) == self.view
        if self.oracle.override is None:
            assert live(self.view)["gpu"][2] == 4
            assert self.view.clusters[0].owed == {}

    @invariant()
    def the_bounds_admit_the_size(self):
        assert self.size <= live(self.view)["gpu"][2]


TestOverrides = Overrides.TestCase

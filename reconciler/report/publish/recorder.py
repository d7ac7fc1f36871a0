"""What one pass writes on RayServices for people to read: Events, and the condition."""

from reconciler.kube.api import Api
from reconciler.report.publish.conditions import ConditionWriter
from reconciler.report.publish.events import EventRecorder


class Recorder:
    def __init__(self, api: Api, *, named: bool) -> None:
        """A run for `named` services may be a hook, whose account may write no condition."""
        self.events = EventRecorder(api)
        self.conditions = ConditionWriter(api, self.events)
        self._named = named

    def finish(self) -> None:
        self.conditions.finish(may_be_forbidden=self._named)
        self.events.finish()

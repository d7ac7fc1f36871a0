"""What one pass writes on RayServices for people to read: Events, and the condition."""

from reconciler.kube.api import Api
from reconciler.report.publish.conditions import ConditionWriter
from reconciler.report.publish.events import EventRecorder


class Recorder:
    def __init__(self, api: Api, *, hook: bool) -> None:
        # A hook's account may have no permission to write the condition.
        self.events = EventRecorder(api)
        self.conditions = ConditionWriter(api, self.events)
        self._hook = hook

    def finish(self) -> None:
        self.conditions.finish(may_be_forbidden=self._hook)
        self.events.finish()

"""The condition `WorkersInSync` of a RayService."""

from dataclasses import dataclass, field
from enum import StrEnum

TYPE = "WorkersInSync"


class Reason(StrEnum):
    IN_SYNC = "InSync"
    PROGRESSING = "Progressing"
    HELD = "Held"
    INVALID_SPEC = "InvalidSpec"
    PATCH_FAILED = "PatchFailed"


@dataclass(frozen=True, slots=True)
class Condition:
    reason: str
    message: str
    generation: int  # of the RayService that was judged
    since: str = field(default="", compare=False)  # when its status last changed, if it was read

    @property
    def status(self) -> str:
        return str(self.reason == Reason.IN_SYNC)

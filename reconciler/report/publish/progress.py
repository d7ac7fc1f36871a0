"""Says what a wait is still waiting for, each time that this changes."""

from collections.abc import Mapping

import structlog

from reconciler.base.deadline import Deadline
from reconciler.model.snapshot import Key
from reconciler.report.render.bounds import MOST_LINES

_REMINDER_SECONDS = 30  # so that neither a person nor a CI system takes silence for a hang

_log = structlog.get_logger()


class Progress:
    def __init__(self, until: Deadline) -> None:
        self._until = until
        self._shown: Mapping[Key, list[str]] = {}
        self._left_at_last_reminder = until.remaining

    def show(self, missing: Mapping[Key, list[str]]) -> None:
        left = self._until.remaining
        reminder = self._left_at_last_reminder - left >= _REMINDER_SECONDS
        for key, sentences in missing.items():
            if reminder or sentences != self._shown.get(key):
                _log.info(
                    "waiting", **_log_fields(key, sentences), seconds_left=max(0, round(left))
                )
        self._shown = missing
        if reminder:
            self._left_at_last_reminder = left


def log_unready(missing: Mapping[Key, list[str]]) -> None:
    for key, sentences in missing.items():
        _log.error("not ready", **_log_fields(key, sentences))


def log_unrecorded(key: Key, cause: str) -> None:
    effect = "The release is not recorded, so the next hook judges its changes again."
    _log.warning("not recorded", **_log_fields(key, [effect, cause]))


def _log_fields(key: Key, sentences: list[str]) -> dict[str, str]:
    message = " ".join(sentences[:MOST_LINES])
    return {"namespace": key.namespace, "service": key.name, "message": message}

"""The API server's time. Pauses and overrides must end at the same moment on every machine."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


class ServerClock:
    def __init__(self) -> None:
        self._ahead = 0.0  # of this machine's clock, in seconds

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.time() + self._ahead, UTC)

    def adjust(self, date_header: str | None, sent: float) -> None:
        """Corrects the clock by a Date header, as far as its whole seconds prove it wrong."""
        with suppress(ValueError):
            stamp = parsedate_to_datetime(date_header or "").timestamp()
            self._ahead = min(max(self._ahead, stamp - time.time()), stamp + 1 - sent)

"""Standard streams on which a write never fails, so that lost output cannot stop the work."""

import io
import os
import select
import sys
from typing import Any, TextIO


class Outlet(io.FileIO):
    """A descriptor that keeps its first write error, and drops everything after it."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:  # noqa: ANN401 - any buffer
        while self.failure is None:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # the parent made it non-blocking, and its reader is slow
                select.select([], [self], [])
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


def guard_streams() -> Outlet:
    """Replaces stdout and stderr, and returns what is beneath stdout. Call it first of all."""
    # A closed descriptor's number would go to the next socket, and our output with it. Opened the
    # wrong way round, /dev/null keeps the number and fails as a closed descriptor does.
    for stream, mode in (
        (sys.stdin, os.O_WRONLY),
        (sys.stdout, os.O_RDONLY),
        (sys.stderr, os.O_RDONLY),
    ):
        if stream is None:
            os.open(os.devnull, mode)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(0)), "utf-8")
    stdout, stderr = (Outlet(number, "w", closefd=False) for number in (1, 2))
    sys.stdout, sys.stderr = _as_text(stdout, sys.stdout), _as_text(stderr, sys.stderr)
    return stdout


def _as_text(outlet: Outlet, original: TextIO | None) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    buffered = io.BufferedWriter(outlet)
    return io.TextIOWrapper(buffered, encoding, "backslashreplace", line_buffering=True)

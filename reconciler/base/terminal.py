"""How wide the output may be."""

import os
import sys

_USUAL_WIDTH = 80  # for a terminal that does not know its size


def terminal_width(*, err: bool) -> int | None:
    """Returns the width of stdout or stderr, or None if that stream is not a terminal.

    `shutil.get_terminal_size` would only ask stdout.
    """
    stream = sys.stderr if err else sys.stdout
    if not (stream and stream.isatty()):
        return None
    given = os.environ.get("COLUMNS", "")
    columns = int(given) if given.isdecimal() else 0
    return columns or os.get_terminal_size(stream.fileno()).columns or _USUAL_WIDTH

"""Entry point of `raydrift` and `python -m reconciler`."""

import gc
import os
import sys
import time
from typing import NoReturn

from reconciler.base.errors import ExitStatus
from reconciler.base.streams import guard_streams


def main() -> NoReturn:
    started = time.monotonic()  # before the imports: --timeout covers them too
    # A run makes millions of objects and hardly a cycle, so frequent collections are wasted.
    gc.set_threshold(100_000)
    stdout = guard_streams()
    try:
        from reconciler.cli.main import execute

        status = execute(sys.argv[1:], started, stdout)
    except KeyboardInterrupt:  # during the imports
        status = ExitStatus.FAILED
    sys.stderr.flush()
    os._exit(status)  # a normal exit would wait for threads stuck on a socket or a plugin


if __name__ == "__main__":
    main()

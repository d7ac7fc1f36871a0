"""Entry point of `raydrift` and `python -m reconciler`."""

import atexit
import contextlib
import gc
import os
import sys
import time
from typing import NoReturn


def main() -> NoReturn:
    started = time.monotonic()  # before the imports: --timeout covers them too
    # A run makes millions of objects and hardly a cycle, so frequent collections are wasted.
    gc.set_threshold(100_000)
    from reconciler.cli.main import execute

    status = execute(sys.argv[1:], started)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    # A normal exit would wait for threads stuck on a socket or a credential plugin.
    atexit._run_exitfuncs()  # the Kubernetes client removes its temporary files there
    os._exit(status)


if __name__ == "__main__":
    main()

"""Gives the RayClusters of these services their worker counts."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import time
from pathlib import Path

from hook.patch import patch
from hook.report import FAILED, INVALID, ApiError, InvalidError, log
from hook.run import Run
from hook.service import Service
from reconciler.rules.base import Json
from reconciler.rules.installations import SCALE_DOWNS

MOST_ROUNDS = 8


def reconcile_service(run: Run, given: Json) -> None:
    """Reads and patches one service until a reading shows that no patch is needed.

    The last reading also finds a cluster that was created meanwhile.
    """
    failure, failed_tries = ApiError("Gave up, because the counts kept changing."), 0
    for _ in range(MOST_ROUNDS):
        try:
            service = Service(run, given)
            if patch(service) and not run.dry_run:
                continue
        except ApiError as error:
            if not error.transient:
                raise
            failure, failed_tries = error, failed_tries + 1
            time.sleep(min(0.05 * 2**failed_tries, 4))
            continue
        for note in service.notes:
            log("info", **note)
        if unknown := service.unknown_groups():
            raise InvalidError(f"Neither the service nor its clusters have group {min(unknown)!r}.")
        return
    raise failure


def out_of_time(*_: object) -> None:
    log("error", "failed", message="Out of time, or asked to stop.")
    sys.exit(FAILED)


def read_options() -> Json:
    """Parses the options. One that is not given is left out, so that the installation sets it."""

    def limit(text: str) -> int | None:
        return None if text == "none" else int(text)

    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("services", nargs="+", type=json.loads, help="as the chart renders them")
    parser.add_argument("--credentials", type=Path, required=True, help="has token and ca.crt")
    parser.add_argument("--timeout", type=int, required=True)
    parser.add_argument("--dry-run", action="store_true", default=False)
    parser.add_argument("--selector")
    parser.add_argument("--observe", action=argparse.BooleanOptionalAction)
    parser.add_argument("--scale-down", choices=SCALE_DOWNS)
    parser.add_argument("--max-scale-down", type=limit)
    parser.add_argument("--max-shrinks", type=int)
    parser.add_argument("--max-workers", type=limit)
    return vars(parser.parse_args())


def main() -> int:
    options = read_options()
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, out_of_time)
    signal.alarm(options["timeout"])
    run, status = Run(options), 0
    for given in options["services"]:
        where = {"namespace": given["namespace"], "service": given["name"]}
        try:
            reconcile_service(run, given)
        except InvalidError as error:
            log("error", "invalid", **where, message=str(error))
            status = max(status, INVALID)
        except ApiError as error:
            log("error", "failed", **where, message=str(error))
            status = FAILED
    policy = " | ".join(sorted(run.policies))
    log("info", "summary", services=len(options["services"]), policy=policy, exit_status=status)
    return status

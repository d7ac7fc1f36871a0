import threading
import time

import pytest

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError
from reconciler.base.threads import FairPool, stream


@pytest.mark.parametrize("stuck_tenants", [["a"] * 100, ["a", "b", "c", "d", "e", "f"]])
def test_tasks_that_never_end_do_not_keep_another_tenant_waiting(stuck_tenants):
    pool, end = FairPool(width=2), threading.Event()
    try:
        stuck = [pool.submit(tenant, end.wait) for tenant in stuck_tenants]
        healthy = [pool.submit("z", lambda number=number: number) for number in range(50)]
        assert [future.result(timeout=60) for future in healthy] == list(range(50))
        assert not any(future.done() for future in stuck)
    finally:
        pool.close()
        end.set()


def test_what_was_yielded_before_the_deadline_is_not_lost():
    end = threading.Event()

    def task():
        yield "first"
        end.wait()

    values = stream([("a", task())], 1, Deadline(time.monotonic() + 1, "Too late."))
    assert next(values) == "first"
    with pytest.raises(OutOfTimeError, match="Too late"):
        next(values)
    end.set()

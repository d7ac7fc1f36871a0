import threading
import time

import pytest

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError
from reconciler.base.threads import TenantPool, side_by_side


@pytest.mark.parametrize("stuck_tenants", ["a" * 100, "abcde" * 100, "abcdefghijklmnopqrst"])
def test_work_that_never_ends_does_not_keep_another_tenant_waiting(stuck_tenants):
    pool, end = TenantPool(), threading.Event()
    try:
        stuck = [pool.submit(tenant, end.wait) for tenant in stuck_tenants]
        healthy = [pool.submit("z", lambda number=number: number) for number in range(50)]
        assert [future.result(timeout=60) for future in healthy] == list(range(50))
        assert not any(future.done() for future in stuck)
    finally:
        pool.close()
        end.set()


def test_what_ended_before_the_deadline_is_not_lost():
    end, deadline = threading.Event(), Deadline(time.monotonic() + 2, "Too late.")
    results = side_by_side(
        lambda key: key == "quick" or end.wait(), ["stuck", "quick"], str, deadline
    )
    end.set()
    assert (results["quick"], type(results["stuck"])) == (True, OutOfTimeError)

import threading
import time

import pytest

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError
from reconciler.base.threads import TenantPool, side_by_side
from reconciler.controller.jobs import Jobs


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


def test_a_free_thread_goes_to_the_tenant_with_the_least_running():
    pool, go_on, order = TenantPool(), threading.Semaphore(0), []
    for tenant in "abcdef" * 100:
        pool.submit(tenant, go_on.acquire)
    late = pool.submit("z", lambda: order.append("z"))
    go_on.release(1)
    try:
        late.result(timeout=60)
    finally:
        pool.close()
        go_on.release(600)
    assert order == ["z"]


def test_after_the_deadline_every_job_fails_once_and_no_result_is_handled():
    end, heard = threading.Event(), []
    jobs = Jobs(Deadline(0, "Too late."))
    jobs.start("a", end.wait, heard.append, heard.append)
    jobs.handle_next()
    jobs.start("a", end.wait, heard.append, heard.append)
    end.set()
    jobs.close()
    assert [type(each) for each in heard] == [OutOfTimeError] * 2
    assert not jobs


def test_what_ended_before_the_deadline_is_not_lost():
    end, deadline = threading.Event(), Deadline(time.monotonic() + 2, "Too late.")
    results = side_by_side(
        lambda key: key == "quick" or end.wait(), ["stuck", "quick"], str, deadline
    )
    end.set()
    assert results["quick"] is True
    assert type(results["stuck"]) is OutOfTimeError

from contextlib import ExitStack

import pytest

from tests.lab.stack import Stack


@pytest.fixture(params=[True, False], ids=["honor_labels", "renamed"])
def stack(request, ns, raydrift, tmp_path):
    with ExitStack() as servers:
        running = Stack(servers, tmp_path, ns.name, honor_labels=request.param)
        raydrift.environment["RAYDRIFT_PUSHGATEWAY"] = running.gateway.url
        yield running

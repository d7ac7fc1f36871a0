"""The Serve application in the Ray pods: it loads slowly, and answers with its pod's name."""

import asyncio
import socket
import time

from ray import serve
from starlette.responses import StreamingResponse

SECONDS_TO_LOAD, SECONDS_TO_ANSWER = 15, 1


@serve.deployment(max_ongoing_requests=50)
class Model:
    def __init__(self):
        time.sleep(SECONDS_TO_LOAD)

    async def __call__(self, request):
        if seconds := int(request.query_params.get("stream", 0)):
            return StreamingResponse(stream(seconds))
        await asyncio.sleep(SECONDS_TO_ANSWER)
        return socket.gethostname()


async def stream(seconds):
    """A dot each second, as a language model sends tokens. The name shows that it is whole."""
    for _ in range(seconds):
        yield "."
        await asyncio.sleep(1)
    yield socket.gethostname()


app = Model.bind()


@serve.deployment(graceful_shutdown_timeout_s=1)
class Endless:
    def __init__(self):
        time.sleep(3600)


never_loads = Endless.bind()

"""Reads the messages of a WebSocket to which nothing is sent."""

import base64
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any, cast

from wsproto.connection import Connection, ConnectionType
from wsproto.events import BytesMessage, CloseConnection

from reconciler.base.deadline import Deadline
from reconciler.net.http import HttpClient, Request, Response, TooLargeError

SWITCHED = 101
_READ_BYTES = 1 << 16


def upgrade_headers(protocol: str) -> dict[str, str]:
    return {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        "Sec-WebSocket-Protocol": protocol,
    }


def listen(
    client: HttpClient, request: Request, deadline: Deadline, patience: float
) -> list[bytes] | Response:
    """Every message until the server closes, or its reply if it does not switch protocols."""
    with client.stream(request, deadline, patience) as response:
        if response.status != SWITCHED:
            return Response(response.status, response.headers, response.read(_READ_BYTES))
        # urllib3 sees no body, and the first frames may be in the buffer below it.
        stream = cast("Any", response)._fp.fp
        chunks = iter(lambda: stream.read1(_READ_BYTES), b"")
        return list(_messages(_bounded(chunks, request.most_bytes, patience)))


def _bounded(chunks: Iterable[bytes], most_bytes: int | None, seconds: float) -> Iterator[bytes]:
    size, give_up = 0, time.monotonic() + seconds
    for chunk in chunks:
        if most_bytes and (size := size + len(chunk)) > most_bytes:
            raise TooLargeError("The reply is too large.")
        yield chunk
        if time.monotonic() > give_up:
            raise TimeoutError


def _messages(chunks: Iterable[bytes]) -> Iterator[bytes]:
    connection, message = Connection(ConnectionType.CLIENT), bytearray()
    for chunk in chunks:
        connection.receive_data(chunk)
        for event in connection.events():
            if isinstance(event, CloseConnection):
                return
            if isinstance(event, BytesMessage):
                message += event.data
                if event.message_finished:
                    yield bytes(message)
                    message.clear()

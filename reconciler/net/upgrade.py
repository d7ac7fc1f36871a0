"""Makes what follows "101 Switching Protocols" the body of that reply.

Python and urllib3 take a 101 to have no body. Reading its socket instead would miss the first
bytes, which may have arrived with the headers and be in a buffer.
"""

import http.client
from typing import Any

import urllib3


class _Response(http.client.HTTPResponse):
    def begin(self) -> None:
        super().begin()
        if self.status == http.HTTPStatus.SWITCHING_PROTOCOLS:
            self.length, self.will_close = None, True  # it lasts as long as the connection


def reading_upgrades(pool_class: Any) -> type:  # noqa: ANN401 - mypy takes no other variable as a base
    """Subclasses a urllib3 pool (plain, TLS or SOCKS) so that it reads the body of a 101."""

    class Connection(pool_class.ConnectionCls):  # type: ignore[misc]
        response_class = _Response

        def getresponse(self) -> urllib3.HTTPResponse:
            response: urllib3.HTTPResponse = super().getresponse()
            if response.status == http.HTTPStatus.SWITCHING_PROTOCOLS:
                response.length_remaining = None
            return response

    class Pool(pool_class):  # type: ignore[misc]
        ConnectionCls = Connection

    return Pool

"""Requests to a Serve application through its Service, and what became of each."""

import http.client
import itertools
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

_CLIENTS = 4
_SECONDS_FOR_AN_ANSWER = 30
_MOST_REQUESTS_EACH = 4500


@dataclass
class Tally:
    answers: list = field(default_factory=list)  # the pod that gave each
    lost: list = field(default_factory=list)  # what went wrong with each
    times: list = field(default_factory=list)  # of the answers

    @property
    def longest_silence(self):
        return max(later - earlier for earlier, later in itertools.pairwise(sorted(self.times)))


def answer(address, stream=0):
    """The pod that answered, or else an exception. There is no second try."""
    try:
        with closing(http.client.HTTPConnection(address, 8000, _SECONDS_FOR_AN_ANSWER)) as client:
            client.request("GET", f"/?stream={stream}")
            reply = client.getresponse()
            text = reply.read().decode()
    except (OSError, http.client.HTTPException) as error:
        return error
    pod = text.lstrip(".")
    return pod if reply.status == 200 and pod else RuntimeError(f"HTTP {reply.status}: {text}")


@contextmanager
def one_open_stream(address):
    """A reply that has begun, and streams until the block ends."""
    with closing(http.client.HTTPConnection(address, 8000, _SECONDS_FOR_AN_ANSWER)) as client:
        client.request("GET", "/?stream=3600")
        with client.getresponse() as reply:
            assert reply.read(1) == b"."
            yield


@contextmanager
def traffic(address, stream=0):
    """With `stream`, each reply lasts that many seconds, and the clients are evenly out of step."""
    tally, done = Tally(), threading.Event()

    def ask(number):
        done.wait(stream * number / _CLIENTS)
        for _ in range(_MOST_REQUESTS_EACH):
            if done.is_set():
                return
            if isinstance(result := answer(address, stream), str):
                tally.answers.append(result)
                tally.times.append(time.monotonic())
            else:
                tally.lost.append(f"{time.strftime('%X')} {result!r}")
                done.wait(1)

    clients = [threading.Thread(target=ask, args=[n]) for n in range(_CLIENTS)]
    for client in clients:
        client.start()
    try:
        yield tally
    finally:
        done.set()
        for client in clients:
            client.join()
    print(f"{len(tally.answers)} requests answered, {len(tally.lost)} lost")
    assert tally.answers, tally.lost

"""Foresees the requests that a drain would cut.

Once a replica's successor runs, Serve gives the old one `graceful_shutdown_timeout_s` to finish.
"""

import math
from collections.abc import Iterable, Iterator

from reconciler.base.text import quote
from reconciler.model.ray import Requests, Work
from reconciler.plan.choice.obstacles import Kind, Obstacle

_LEAST_ADVISED = 60  # seconds


def cut_requests(moving: Iterable[Work]) -> Iterator[Obstacle]:
    """Gives an obstacle for each Serve replica whose requests may outlast its timeout."""
    for work in moving:
        for each in work.requests:
            if each.longest >= each.timeout:
                why = f"have taken {each.longest:.0f} s or more"
            elif each.doubt and not each.is_timeout_set:
                why = f"are of unknown length ({each.doubt})"
            else:
                continue
            text = f"holds {work.what}, whose requests {why}, and Serve cuts them after "
            yield Obstacle(Kind.LONG_REQUESTS, f"{text}{each.timeout:g} s", _cure(work, each))


def _cure(work: Work, requests: Requests) -> str:
    application, _, deployment = work.deployment.partition("/")
    seconds = math.ceil(max(_LEAST_ADVISED, 2 * requests.longest, requests.at_most) / 30) * 30
    return (
        f"In serveConfigV2, under the `deployments` of application {quote(application)}, give "
        f"{quote(deployment)} the line `graceful_shutdown_timeout_s: {seconds}`, or more if a "
        "request can take longer. That restarts no replica."
    )

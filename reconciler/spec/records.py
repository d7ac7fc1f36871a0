"""Keeps what a run records on a RayCluster within what later runs read."""

from reconciler.base.errors import RaydriftError
from reconciler.rules.annotations import CLUSTER_LIMITS, past_their_limits


def readable(key: str, text: str) -> str:
    """Gives the annotation's text back, or raises RaydriftError if it is past its limit."""
    for cause in past_their_limits({key: text}, CLUSTER_LIMITS).values():
        raise RaydriftError(
            f"Nothing was written, because the {cause} with this change. "
            "Change fewer workers or groups at once."
        )
    return text

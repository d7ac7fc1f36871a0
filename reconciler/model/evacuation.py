"""Nodes that are leaving, and how long their workers' eviction is held back."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from reconciler.model.replacement import DEFAULT_MAX_SURGE

DEFAULT_TIMEOUT = "1h"


@dataclass(frozen=True, slots=True)
class Evacuation:
    timeout: timedelta
    max_surge: int = DEFAULT_MAX_SURGE


@dataclass(frozen=True, slots=True)
class LeavingNodes:
    since: Mapping[str, datetime]  # by node: when it was cordoned or tainted
    heads: Mapping[tuple[str, str], str]  # by a cluster's key: its head's node, if that is leaving
    read: datetime  # timeouts go by this, so that a run reports just those that it lets go

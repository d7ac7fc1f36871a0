"""What one run of the script remembers from one service to the next."""

from __future__ import annotations

import time
from collections import Counter

from hook.api import Api
from hook.head import Ray
from hook.move import Move
from hook.policy import find_policy
from reconciler.rules.base import Json


class Run:
    """The options, and what the limits and later readings need to know of earlier ones."""

    def __init__(self, options: Json) -> None:
        self.options, self.dry_run = options, options["dry_run"]
        self.api = Api(options["credentials"], options["timeout"] / 3)
        self.lost: dict[str, Counter[str]] = {}  # replicas, by the cluster's UID and the group
        self.undrained: set[str] = set()  # the marks of pods that Ray refused to drain
        self.policies: set[str] = set()
        self.silent_heads: dict[str, Ray] = {}  # by address; each is waited for only once
        self._ends = time.monotonic() + options["timeout"]

    def ask_ray(self, address: str, drains: list[str]) -> Ray:
        """Asks a head, but keeps a quarter of the time for the services that need no answer."""
        left = self._ends - time.monotonic() - self.options["timeout"] / 4
        if address in self.silent_heads or left < 2:
            return self.silent_heads.get(address) or Ray("No time was left to ask the head.")
        ray = Ray()
        ray.ask(address, int(min(left, max(2, self.options["timeout"] / 3))), drains)
        if ray.problem:
            self.silent_heads[address] = ray
        return ray

    def count_losses(self, cluster_uid: str, moves: list[Move]) -> None:
        if losses := {move.name: move.loss for move in moves if move.shrinks}:
            self.lost.setdefault(cluster_uid, Counter()).update(losses)

    def policy_for(self, service: Json) -> Json | None:
        """Returns the policy for a service's metadata, or None if the service is not managed."""
        policy, whose = find_policy(self.api, self.options, service)
        self.policies.add(whose)
        return policy

"""What a ConfigMap holds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Contents:
    """The names of a ConfigMap's keys and metadata. Values are left out, as they may be secret."""

    keys: tuple[str, ...]
    binary_keys: tuple[str, ...]
    labels: tuple[str, ...]
    annotations: tuple[str, ...]
    finalizers: tuple[str, ...]
    owners: tuple[str, ...]
    immutable: bool
    has_valid_spec: bool

"""Kubernetes quantities as numbers, so that 1000m equals 1 and 1Gi equals 1024Mi."""

import functools

_LARGEST = 2**63  # Kubernetes caps a quantity here


@functools.lru_cache(maxsize=1024)
def amount(quantity: str) -> float:
    """0 for one that is not valid, since no pod could be made with it."""
    from kubernetes.utils import parse_quantity  # late: `validate` decodes, but measures no pod

    try:
        number = float(parse_quantity(quantity))
    except (ValueError, ArithmeticError):
        return 0
    return number if 0 <= number <= _LARGEST else 0

"""The selector of an option, or of an installation."""

import functools
from collections.abc import Callable

from reconciler.base.errors import UsageError
from reconciler.base.text import quote
from reconciler.rules.selector import Labels, read_selector


@functools.lru_cache(maxsize=256)
def matcher(selector: str) -> Callable[[Labels], bool]:
    try:
        return read_selector(selector)
    except ValueError as term:
        message = f"--selector is not a label selector: {quote(str(term))} cannot be read."
        raise UsageError(message) from None

"""What proves who we are, and until when."""

import math
from dataclasses import dataclass, field

from reconciler.base.errors import RaydriftError


@dataclass(frozen=True, slots=True)
class Login:
    authorization: str = field(default="", repr=False)  # the header's value
    expires: float = math.inf  # Unix time
    certificate: bytes | None = None
    key: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # Caught here, because the HTTP library's complaint would quote the header.
        if not (self.authorization.isascii() and self.authorization.isprintable()):
            raise RaydriftError("The token has characters that no token has; renew it.")

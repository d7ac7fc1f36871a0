"""Whom a connection trusts, and the certificate that it shows."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Certificate:
    """A client certificate and its key, as PEM."""

    chain: bytes
    key: bytes = field(repr=False)


def trusting(ca_file: str | None, ca_text: str | None, *, verify: bool) -> ssl.SSLContext:
    """A context that trusts the given CA, or else the system's."""
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_text)
    # From Python 3.13 the default demands extensions that older clusters' CAs lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def load_certificate(context: ssl.SSLContext, certificate: Certificate) -> None:
    with _nameless_file(certificate.chain) as chain, _nameless_file(certificate.key) as key:
        context.load_cert_chain(chain, key)


@contextmanager
def _nameless_file(content: bytes) -> Iterator[str]:
    """Yields a path for `ssl`, which takes keys only from files. Not even a kill leaves a file."""
    in_memory = hasattr(os, "memfd_create")  # macOS has none
    with os.fdopen(os.memfd_create("pem"), "wb") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)  # on macOS, whoever opens the path shares this position
        yield f"/dev/fd/{file.fileno()}"

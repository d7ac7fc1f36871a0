"""Whom to trust and which certificate to show, with no need for a writable folder."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

Pem = Path | bytes  # a file, or what it would hold


@dataclass(frozen=True, slots=True)
class Tls:
    ca: Pem | None = None  # trusted instead of the system's CAs
    certificate: Pem | None = None
    key: Pem | None = field(default=None, repr=False)
    server_name: str | None = None  # expected in the server's certificate, instead of its host
    verify: bool = True

    def context(self) -> ssl.SSLContext:
        """Raises OSError if a file is missing or is not valid PEM."""
        context = self._trusting_context()
        if self.certificate:
            with _as_file(self.certificate) as certificate, _as_file(self.key) as key:
                context.load_cert_chain(str(certificate), key)
        return context

    def proxy_context(self) -> ssl.SSLContext:
        """An https:// proxy may have its certificate from the server's CA or from a public one."""
        context = self._trusting_context()
        if self.ca:
            context.load_default_certs()
        return context

    def _trusting_context(self) -> ssl.SSLContext:
        with _as_file(self.ca) as ca:
            context = ssl.create_default_context(cafile=ca)
        # Python 3.13 demands extensions that older CAs lack. Chain and name are still checked.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


@contextmanager
def _as_file(pem: Pem | None) -> Iterator[Path | None]:
    """The ssl module reads keys only from paths. Linux can give a path to a piece of memory."""
    if not isinstance(pem, bytes):
        yield pem
    elif hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pem"), "wb", buffering=0) as memory:
            memory.write(pem)
            yield Path(f"/proc/self/fd/{memory.fileno()}")
    else:
        with tempfile.TemporaryDirectory(prefix="raydrift-") as private:
            file = Path(private, "pem")
            file.write_bytes(pem)
            yield file

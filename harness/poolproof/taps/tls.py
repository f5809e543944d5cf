"""TLS on the service's side of the tap, for services that insist on it."""

import contextlib
import datetime
import ipaddress
import ssl
from functools import cached_property
from pathlib import Path
from time import monotonic

from poolproof.history.events import Source

FALLBACK_SECONDS = 0.5


class Certificate:
    """One self-signed certificate for a run, made when it is first needed."""

    def __init__(self, folder: Path, host: str, wanted: bool) -> None:
        self.wanted = wanted
        self._path, self._host = folder / "tap.crt", host
        self._doubtful_until = 0.0
        # Known to work as they are. One that leaves in mid-handshake was killed, or timed out.
        self.settled: set[Source] = set()

    def note_walkout(self, source: Source) -> None:
        """A client that was refused TLS would rather leave than go on in plain text."""
        if not (self.wanted or source in self.settled):
            self.wanted, self._doubtful_until = True, monotonic() + FALLBACK_SECONDS

    def note_plain_opening(self) -> None:
        """pgx walks out even when it only prefers TLS, and comes straight back without."""
        if monotonic() < self._doubtful_until:
            self.wanted, self._doubtful_until = False, 0.0

    @property
    def path(self) -> Path:
        _ = self.context  # writes the file
        return self._path

    @cached_property
    def context(self) -> ssl.SSLContext:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        names: list[x509.GeneralName] = []
        for host in {self._host, "127.0.0.1", "localhost"}:
            names.append(x509.DNSName(host))
            with contextlib.suppress(ValueError):
                names.append(x509.IPAddress(ipaddress.ip_address(host)))
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string("CN=poolproof")
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(
                subject,
                subject,
                key.public_key(),
                x509.random_serial_number(),
                now - day,
                now + day,
            )
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem, secret = serialization.Encoding.PEM, self._path.with_suffix(".key")
        self._path.write_bytes(certificate.public_bytes(pem))
        secret.touch(0o600)
        secret.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._path, secret)
        context.set_alpn_protocols(["postgresql"])
        return context


class TlsLayer:
    """In memory, since a direct TLS handshake has begun by the time that we know of it."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def decrypt(self, data: bytes) -> bytes:
        self._incoming.write(data)
        plain = []
        with contextlib.suppress(ssl.SSLWantReadError):
            while chunk := self._tls.read(65536):
                plain.append(chunk)
        return b"".join(plain)

    def shut_down(self) -> None:
        """Say goodbye as the server does. Without that, libpq takes a cancel to have failed."""
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()

    def encrypt(self, data: bytes) -> bytes:
        """The bytes to send, with whatever the handshake has to say first."""
        if data:
            with contextlib.suppress(ssl.SSLError):  # the client has left, or broken the stream
                self._tls.write(data)
        return self._outgoing.read()

"""Connection strings and URLs as people have them, and how to show one without its secrets."""

import os
import re
import shlex
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from poolproof.errors import SetupError

# Anything else would be sent to the server as a setting: a driver's own option, for example.
_CONNECTION_KEYS = re.compile(
    "host|port|dbname|database|user|password|passfile|service|target_session_attrs|krbsrvname|"
    "gsslib|ssl(mode|cert|key|rootcert|crl|password|negotiation|_m(in|ax)_protocol_version)"
)
_ESCAPE_ADVICE = "percent-encode any @ / ? # or % in its password"


def connection_url(dsn: str, option: str) -> str:
    """Return a libpq, JDBC or SQLAlchemy connection string as a postgresql:// URL."""
    text = re.sub(r"^(jdbc:)?postgres(ql)?(\+\w+)?://", "postgresql://", dsn.strip(), flags=re.I)
    try:
        if text.startswith("postgresql://"):
            base, _, query = text.partition("?")
            parts = urlsplit(text)
            if parts.netloc.count("@") > 1 or "@" in parts.path or "#" in text:
                raise ValueError
            for host in parts.netloc.rpartition("@")[2].split(","):
                _ = urlsplit(f"//{host}").port
            options = dict(parse_qsl(query.replace("+", "%2B"), strict_parsing=True))
        else:
            base = "postgresql://"
            words = shlex.split(re.sub(r"(^|\s)(\w+)\s+=\s*", r"\1\2=", text))
            options = dict(word.split("=", 1) for word in words)
            if not all(key.isidentifier() for key in options):
                raise ValueError
    except ValueError:
        # The cause is left out: it would quote a piece of the password.
        raise SetupError(
            f"{option} is not a connection string. Write postgresql://user@host:5432/name or "
            f"'host=... dbname=...', and {_ESCAPE_ADVICE}."
        ) from None
    if "hostaddr" in options:
        options.setdefault("host", options["hostaddr"])
    if "ssl" in options:
        modes = {"true": "verify-full", "false": "disable"}
        options.setdefault("sslmode", modes.get(options["ssl"], options["ssl"]))
    kept = {key: value for key, value in options.items() if _CONNECTION_KEYS.fullmatch(key)}
    return f"{base}?{urlencode(kept, quote_via=quote)}" if kept else base


def server_address(url: str) -> str:
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    host = options.get("host") or os.environ.get("PGHOST", "localhost")
    port = options.get("port") or os.environ.get("PGPORT", "5432")
    return parts.netloc.rpartition("@")[2] or f"{host}:{port}"


def database_name(url: str) -> str:
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    return unquote(parts.path[1:]) or options.get("dbname") or os.environ.get("PGDATABASE", "")


def http_url(url: str, option: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip()
    except ValueError:
        pass
    raise SetupError(f"{option} must be like http://host:8000/path; {_ESCAPE_ADVICE}.")


def public_url(url: str) -> str:
    """The URL without its credentials and its query, where tokens go."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

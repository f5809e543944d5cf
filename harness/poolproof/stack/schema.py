"""The user's SQL files, as psql should see them."""

import re
from pathlib import Path

from poolproof.errors import SetupError

_DUMP_HEADER = re.compile(r"^-- PostgreSQL database dump$", re.MULTILINE)
# Lines of a dump that are about where it was made: its owners, and a newer version's preamble.
_FOREIGN = re.compile(
    r"^(ALTER [A-Z][^\t\n]* OWNER TO [^\t\n]+;|ALTER DEFAULT PRIVILEGES FOR ROLE [^\t\n]+;"
    r"|SET transaction_timeout = 0;|\\(un)?restrict \w+)$",
    re.MULTILINE,
)
_GRANTEE = re.compile(
    r'^(?:GRANT|REVOKE) [^\t\n]+ (?:TO|FROM) (?!PUBLIC\b|pg_)(\w+|"[^"$\n]+")'
    r"(?: WITH GRANT OPTION)?;$",
    re.MULTILINE,
)


def read(file: Path) -> str:
    """The file's text, line for line, so that psql's line numbers are the file's."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"cannot read the schema file {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"the schema file {file} is not UTF-8 text") from None
    if not _DUMP_HEADER.search(text):
        return text
    # A dump grants to roles, but does not create them.
    roles = "".join(
        f"do $$begin create role {role}; exception when duplicate_object then end$$;"
        for role in sorted(set(_GRANTEE.findall(text)))
    )
    return roles + _FOREIGN.sub("", text)


def explain(file: Path, lines: list[str]) -> str:
    said = "\n".join(lines)
    message, located = re.subn(r"psql:<stdin>:(\d+):", lambda at: f"{file}, line {at[1]}:", said)
    return message if located else f"{file}: {said}"

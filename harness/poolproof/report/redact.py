"""Keep secrets and the values of SQL statements out of everything that is shown or saved."""

import json
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote, quote_plus

from poolproof.history.result import Result
from poolproof.report.text import rewrite, uncoloured
from poolproof.wire.literals import strip_literals

HIDDEN = "[redacted]"
# A test password is often a plain word. Taking it out of these would break replaying and merging.
_NAMES = {"id", "cases", "operation", "step", "name", "replay", "shard"}
_LONGER_THAN_A_WORD = 12
_ONLY_AS_A_WHOLE_WORD = 6

_SECRET_NAME = (
    r"(?:password|passwd|passphrase|pwd|secret|token|signature|credentials?|session[_-]?id"
    r"|(?:api|access|secret|private|signing)[_-]?key)"
)
_QUOTED = r"""\\"(?:[^"\\]|\\[^"])*+\\"|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
# In each pattern the group `keep` stays and the rest of the match goes.
_URL_PASSWORD = re.compile(r"(?P<keep>://[^\s/:]*+:)[^\s/]+(?=@)")
_CREDENTIALS = [
    re.compile(pattern)
    for pattern in (
        r"(?i)(?P<keep>\b(?:authorization|cookie)\\?[\"']?\s?[:=]\s?\\?[\"']?)[^\n\"']+",
        r"(?P<keep>\b(?i:bearer|basic) )(?![a-z-]+(?![\w+/=]|\.\w))[\w.~+/=-]{6,}",
        r"(?P<keep>)(?<![\w-])eyJ[\w-]{5,}+\.[\w-]++\.[\w-]*",
        r"(?P<keep>)\b(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|xox[abp]-|AKIA)[\w-]{12,}",
        rf"(?i)(?P<keep>{_SECRET_NAME}\\?[\"']?\s?(?:=>|[=:])\s?)(?:{_QUOTED}|[^\s&]+)",
    )
]
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|\A(?:[A-Za-z0-9+/=]++\n)+-----END [A-Z ]*PRIVATE KEY-----",  # the log's tail began mid-key
    re.DOTALL,
)
_ROW_VALUES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<keep>\[parameters: ).*?(?=\]?(?:\n|\Z))",
        r"(?P<keep>\b(?:parameters|bindings|values): )\[\n(?:.*\n){0,200}? *\]",
        r"(?i)(?P<keep>(?<!\[)\b(?:param(?:eter)?s|bind(?:ing)?s|values)\\?[\"']?: ?)[\[({$'\"].*",
        r"(?P<keep>\[(?:generated in|cached since|no key|raw sql)[^\]\n]{0,40}\] ).+",
        r"(?P<keep>\bKey \([^=\n]{1,200}\)=\().*(?=\))",
        r"(?P<keep>\bFailing row contains ).*",
        r"(?P<keep>\b(?:invalid input (?:syntax|value) for|out of range)[^:\n]{0,80}: ).+",
        r"(?P<keep>\binvalid input for query argument \$\d+: ).+",
        r"(?P<keep>\bbinding parameter [^\n]{0,60}(?: - |<- )).+",
    )
]
# A statement runs to the end of its line, and over the lines that plainly continue it.
_SQL = re.compile(
    r"(?:\b(?:SELECT |(?i:select\b(?=.{0,2000}?\bfrom\b)|insert\s+into\b|delete\s+from\b"
    r"|update\s+\S{1,200}\s+(?:\w+\s+)?set\b|values\s?\(|(?:alter|create) (?:role|user)\b))"
    r"|\b(?:WHERE|SET|CALL) |(?<=\bLINE \d: )|(?<=\bLINE \d\d: )).*"
    r"(?:\n[ \t]*(?:[(']|(?i:from|join|where|and|or|set|values|on|when|having|limit)\b).*)*"
)


def redact(result: Result, secrets: Iterable[str]) -> Result:
    """Return a copy without the given secrets, nor anything that looks like one."""
    scrub = scrubber(secrets)
    clean = rewrite(result, lambda text, field: text if field == "log" else scrub(text, field))
    for finding in clean.findings:
        # Joined, because a private key spans lines.
        finding.log = scrub("\n".join(finding.log), "log").split("\n") if finding.log else []
    return clean


def scrubber(secrets: Iterable[str]) -> Callable[[str, str], str]:
    """Return scrub(text, field). The field "log" marks text that a service wrote."""
    spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
    anywhere = _any_of(spellings)
    in_names = _any_of({text for text in spellings if len(text) >= _LONGER_THAN_A_WORD})

    def scrub(text: str, field: str) -> str:
        if field in _NAMES:
            return _URL_PASSWORD.sub(rf"\g<keep>{HIDDEN}", in_names.sub(HIDDEN, text))
        text = _PRIVATE_KEY.sub(HIDDEN, anywhere.sub(HIDDEN, uncoloured(text)))
        if field == "fix":
            return text
        for pattern in (*_ROW_VALUES, _URL_PASSWORD, *_CREDENTIALS):
            text = pattern.sub(rf"\g<keep>{HIDDEN}", text)
        return _SQL.sub(_without_literals, text) if field == "log" else text

    return scrub


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    escaped = {json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {secret, secret.strip(), *escaped, *encoded} if secret.strip() else set()


def _any_of(texts: set[str]) -> re.Pattern[str]:
    choices = [
        rf"(?<!\w){re.escape(text)}(?!\w)" if len(text) < _ONLY_AS_A_WHOLE_WORD else re.escape(text)
        for text in sorted(texts, key=len, reverse=True)
    ]
    return re.compile("|".join(choices) or "(?!)")


def _without_literals(sql: re.Match[str]) -> str:
    lines = []
    for line in sql[0].split("\n"):
        # In a JSON log a double quote ends the statement, where SQL would open a name with it.
        masked = line.replace("\\'", "'").replace('"', "\0")
        indent = line[: len(line) - len(line.lstrip())]
        lines.append(indent + strip_literals(masked).replace("\0", '"'))
    return "\n".join(lines)

"""poolproof init: draft a config for the project in this folder."""

import argparse
import sys
from pathlib import Path

from poolproof.draft.document import draft_config
from poolproof.draft.schema import config_schema
from poolproof.errors import SetupError
from poolproof.report.text import console_lines

CONFIG = Path("poolproof.toml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="an OpenAPI document or a HAR file to draft operations from (default: the source)",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--print", action="store_true", help="print the draft, and write nothing")
    instead.add_argument("--schema", action="store_true", help="print the config's JSON Schema")


def main(args: argparse.Namespace) -> int:
    if args.schema:
        sys.stdout.write(config_schema())
        return 0
    draft = draft_config(Path.cwd(), args.source)
    if args.print:
        sys.stdout.buffer.write(draft.text.encode())  # TOML is UTF-8 in any locale
        return 0
    _create(draft.text)
    lines = [
        f"Wrote {CONFIG}: {draft.summary}.",
        *(f"  check line {number}: {text}" for number, text in draft.checks),
        "Then run: poolproof run",
    ]
    print(*console_lines("\n".join(lines)), sep="\n")
    return 0


def _create(text: str) -> None:
    try:
        file = CONFIG.open("x", encoding="utf-8")
        try:
            with file:
                file.write(text)
        except BaseException:
            CONFIG.unlink()
            raise
    except FileExistsError:
        raise SetupError(
            f"{CONFIG} exists, and was left as it is; `poolproof init --print` shows a new draft"
        ) from None
    except OSError as error:
        raise SetupError(f"cannot write {CONFIG}: {error.strerror}") from None

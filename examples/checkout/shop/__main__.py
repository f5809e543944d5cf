"""python -m shop serve | reconcile"""

import asyncio
import logging
import os
import sys

from shop.parts import Parts
from shop.settings import SettingsError


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    parts = Parts()
    try:
        if bug := os.environ.get("BUG"):
            from shop.mistakes import parts_for

            parts = parts_for(bug)
        settings = parts.settings.from_environment(os.environ)
    except SettingsError as error:
        sys.exit(f"cannot start: {error}")

    match sys.argv[1:]:
        case ["serve"]:
            asyncio.run(parts.run(settings, parts.serve))
        case ["reconcile"]:
            asyncio.run(parts.run(settings, parts.reconcile))
        case _:
            sys.exit(f"usage: {__doc__}")


main()

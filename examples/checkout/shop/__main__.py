"""python -m shop serve | reconcile"""

import asyncio
import logging
import os
import sys

from shop import mistakes
from shop.settings import Settings, SettingsError


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    try:
        settings = Settings.from_environment(os.environ)
        parts = mistakes.parts_for(os.environ.get("BUG", ""))
    except SettingsError as error:
        sys.exit(f"cannot start: {error}")

    match sys.argv[1:]:
        case ["serve"]:
            from shop.api import serve  # the reconciler has no use for a web server

            asyncio.run(parts.run(settings, serve))
        case ["reconcile"]:
            asyncio.run(parts.run(settings, parts.reconcile))
        case _:
            sys.exit(f"usage: {__doc__}")


main()

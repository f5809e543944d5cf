"""Run every benchmark, or the named ones, and print the figures."""

import argparse
import importlib

NAMES = ["sweep", "scale", "tap", "load", "probe", "commands"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME", help=", ".join(NAMES))
for name in parser.parse_args().names:
    print(name, flush=True)
    for label, figure in importlib.import_module(name).measure().items():
        print(f"  {label}: {figure}", flush=True)

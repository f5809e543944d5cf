"""Make each of the tests' situations many times, and count how often the probe names it rightly."""

import argparse
import asyncio
import sys
from collections import Counter
from pathlib import Path

from poolproof.durations import parse_duration
from poolproof.stack.stack import open_stack

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from live import situations


async def count_right(repeat: int, window: float) -> Counter[str]:
    right: Counter[str] = Counter()
    async with open_stack(backend="local") as stack:
        for _ in range(repeat):
            for name, found in (await situations.diagnose_all(stack.postgres, window)).items():
                mistakes = situations.mistakes(name, found)
                right[name] += not mistakes
                for mistake in mistakes:
                    print(mistake, file=sys.stderr)
    return right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=20)
    parser.add_argument("--window", type=parse_duration, default="10s")
    args = parser.parse_args()
    for name, right in asyncio.run(count_right(args.repeat, args.window)).items():
        print(f"{name}: {right} of {args.repeat}")

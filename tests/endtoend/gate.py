"""A scenario whose one case stops in mid-transaction, until the test lets it go on."""

import asyncio

from poolproof.api import Case


def cases(plan):
    step = next(step for step in plan.steps if step.name == "insert-children")
    yield Case(step, "pause", pause)
    yield Case(step, "pause-linked", pause, linked=True)


async def pause(trial):
    held = await trial.hold()
    folder = trial.config.folder
    (folder / "paused").touch()
    while not (folder / "go-on").exists():
        await asyncio.sleep(0.01)
    held.release()

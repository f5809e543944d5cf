"""Ends a run whose own servers have failed, instead of letting it wait for them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from poolproof.errors import HarnessError
from poolproof.stack.stack import Stack

INTERVAL = 1.0


@asynccontextmanager
async def watched(stack: Stack) -> AsyncIterator[None]:
    """If a server dies or hangs, or the disk fills, the block ends in a HarnessError."""
    task, trouble = asyncio.current_task(), None
    assert task

    async def watch() -> None:
        nonlocal trouble
        # Twice in a row, since one time limit also runs out when the machine was suspended.
        while not (await _trouble(stack) and (trouble := await _trouble(stack))):
            await asyncio.sleep(INTERVAL)
        task.cancel()
        with suppress(HarnessError):
            await stack.abandon()

    watcher = asyncio.create_task(watch())
    try:
        yield
    except asyncio.CancelledError:
        if not trouble or task.cancelling() > 1:  # the user's interrupt outranks ours
            raise
    except Exception as error:
        watcher.cancel()
        if not trouble:
            # A server's death surfaces as whatever error its client of that moment has for it.
            if not isinstance(error, HarnessError) and (cause := await _trouble(stack)):
                raise cause from None
            if isinstance(error, OSError):
                raise HarnessError(f"the run cannot go on: {error}") from None
            raise
    finally:
        watcher.cancel()
    if trouble:
        task.uncancel()
        raise trouble


async def _trouble(stack: Stack) -> HarnessError | None:
    try:
        await stack.check()
    except HarnessError as error:
        return error
    return None

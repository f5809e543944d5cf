"""A trial for code without `await`: it runs on a thread, and each call waits for the engine's loop.

So the test may also block in calls of its own, such as to the service, while the taps go on.
"""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import wraps
from typing import Any

from poolproof.api import Trial

# Objects of these modules have methods that must run on the loop.
_LIVE = ("poolproof.engine.", "poolproof.taps.", "poolproof.stack.", "contextlib")
_PLAIN = ("poolproof.engine.steps", "poolproof.engine.cases", "poolproof.engine.survey")


async def run_blocking(test: Callable[..., object], fixtures: dict[str, Any], trial: Trial) -> None:
    __tracebackhide__ = True
    blocking = BlockingTrial(trial, asyncio.get_running_loop())
    ended: Future[object] = Future()

    def call() -> None:
        __tracebackhide__ = True
        if ended.set_running_or_notify_cancel():
            try:
                ended.set_result(test(**fixtures | {"trial": blocking}))
            except BaseException as error:
                ended.set_exception(error)

    # A daemon, since nothing can interrupt a test that hangs in its own code.
    threading.Thread(target=call, daemon=True).start()
    await asyncio.wrap_future(ended)


class Blocking:
    _target: Any
    _loop: asyncio.AbstractEventLoop

    def __init__(self, target: object, loop: asyncio.AbstractEventLoop) -> None:
        vars(self).update(_target=target, _loop=loop)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        if asyncio._get_running_loop() is self._loop:  # in a callback, such as until's condition
            return value
        if inspect.ismethod(value):
            return wraps(value)(lambda *args, **kwargs: self._call(value, *args, **kwargs))
        return self._wrap(value)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._target, name, _unwrap(value))

    def __enter__(self) -> Any:
        return self._call(self._target.__enter__)

    def __exit__(self, *raised: object) -> Any:
        return self._call(self._target.__exit__, *raised)

    def __eq__(self, other: object) -> bool:
        return bool(self._target == _unwrap(other))

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    def _call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True

        async def call() -> Any:
            value = function(*map(_unwrap, args), **{k: _unwrap(v) for k, v in kwargs.items()})
            return await value if inspect.iscoroutine(value) else value

        return self._wrap(asyncio.run_coroutine_threadsafe(call(), self._loop).result())

    def _wrap(self, value: Any) -> Any:
        if type(value) is list:
            return [self._wrap(item) for item in value]
        module = type(value).__module__
        live = module.startswith(_LIVE) and module not in _PLAIN and not isinstance(value, tuple)
        return Blocking(value, self._loop) if live else value


class BlockingTrial(Blocking):
    def run(self, helper: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        """Call one of `poolproof.api`'s functions, such as `exhaust`, with this trial."""
        return self._call(helper, self._target, *args, **kwargs)


def _unwrap(value: object) -> object:
    return value._target if isinstance(value, Blocking) else value

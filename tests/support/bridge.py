"""Drives async objects from blocking tests, so that one test covers both APIs."""

import asyncio
import inspect
import threading
from concurrent.futures import Future


class Bridge:
    """An event loop in a thread. Each calling thread is served by one task of its own."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self._local = threading.local()
        self._serving = []  # Or the task of a thread that has ended would be collected, noisily.
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()

    def _run_loop(self):
        with asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_forever()

    async def _serve(self, calls):
        while True:
            function, future = await calls.get()
            try:
                answer = function()
                future.set_result(await answer if inspect.iscoroutine(answer) else answer)
            except BaseException as error:
                future.set_exception(error)
                if asyncio.current_task().cancelling():
                    raise

    def call(self, function):
        if not hasattr(self._local, "calls"):
            self._local.calls = asyncio.Queue()
            serving = self._serve(self._local.calls)
            self._serving.append(asyncio.run_coroutine_threadsafe(serving, self.loop))
        future = Future()
        self.loop.call_soon_threadsafe(self._local.calls.put_nowait, (function, future))
        return self.wrap(future.result())

    def wrap(self, value):
        kind = type(value)
        is_async = hasattr(kind, "__aenter__") or kind.__name__.startswith("Async")
        if inspect.isasyncgen(value):
            return self._iterate(value)
        return Proxy(self, value) if is_async else value

    def _iterate(self, items):
        async def step():
            return [await anext(items, None)]

        while item := self.call(step)[0]:
            yield item

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()


def unwrap(value):
    return value.wrapped if isinstance(value, Proxy) else value


class Proxy:
    """An async object with a blocking face."""

    def __init__(self, bridge, wrapped):
        self.bridge, self.wrapped = bridge, wrapped

    def __getattr__(self, name):
        found = getattr(self.wrapped, name)
        if not inspect.ismethod(found):
            return self.bridge.wrap(found)

        async def run(args, kwargs):
            answer = found(*map(unwrap, args), **{k: unwrap(v) for k, v in kwargs.items()})
            return await answer if inspect.isawaitable(answer) else answer

        return lambda *args, **kwargs: self.bridge.call(lambda: run(args, kwargs))

    def __enter__(self):
        return self.bridge.call(self.wrapped.__aenter__)

    def __exit__(self, *error):
        return self.bridge.call(lambda: self.wrapped.__aexit__(*error))

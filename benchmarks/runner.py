"""Keeps one contender in a process of its own, and times its work when asked."""

import asyncio
import itertools
import multiprocessing
import os
import pkgutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

FAN_OUT = 100


def _rounds(until):
    """1, 2, 3 and so on: at least the first, and more until the time is up."""
    return itertools.takewhile(lambda n: n == 1 or time.perf_counter() < until, itertools.count(1))


class Runner:
    """Each workload returns handoffs a second, once it has checked the transcript."""

    def __init__(self, name, url, first_lane=0, **options):
        self.contender = pkgutil.resolve_name(f"benchmarks.contenders.{name}")(url, **options)
        self._first_lane = first_lane
        self._runs = itertools.count()

    def _checked(self, timed):
        prefix = f"{os.getpid()}.{next(self._runs)}:"
        handoffs, seconds = timed(prefix)
        self.contender.check(prefix, handoffs)
        return handoffs / seconds

    def _in_threads(self, opener, lanes, seconds, batch):
        def loop(work, prefix, until):
            for n in _rounds(until):
                work([f"{prefix}{n}.{i}" for i in range(batch)] if batch else f"{prefix}{n}")
            return n * (batch or 1)

        def timed(prefix):
            with ExitStack() as stack, ThreadPoolExecutor(lanes) as threads:
                works = [stack.enter_context(opener(self._first_lane + n)) for n in range(lanes)]
                start = time.perf_counter()
                runs = [
                    threads.submit(loop, work, f"{prefix}{lane}:", start + seconds)
                    for lane, work in enumerate(works)
                ]
                return sum(run.result() for run in runs), time.perf_counter() - start

        return self._checked(timed)

    def threads(self, seconds, lanes):
        return self._in_threads(self.contender.lane, lanes, seconds, 0)

    def fan_out(self, seconds, lanes):
        return self._in_threads(self.contender.fan_out, lanes, seconds, FAN_OUT)

    def parents(self, seconds, lanes):
        return self._in_threads(self.contender.with_parents, lanes, seconds, 0)

    def worker(self, seconds, lanes):
        return self._in_threads(self.contender.with_worker, lanes, seconds, FAN_OUT)

    def tasks(self, seconds, lanes):
        async def loop(handoff, lane, prefix, until):
            for n in _rounds(until):
                await handoff(lane, f"{prefix}{lane}:{n}")
            return n

        async def timed(prefix):
            async with self.contender.tasks() as handoff:
                await asyncio.gather(*[loop(handoff, n, f"warm{prefix}", 0) for n in range(lanes)])
                start = time.perf_counter()
                loops = [loop(handoff, n, prefix, start + seconds) for n in range(lanes)]
                return sum(await asyncio.gather(*loops)), time.perf_counter() - start

        # DBOS installs its own executor in a loop, and closing that loop would stop it.
        self._loop = getattr(self, "_loop", None) or asyncio.new_event_loop()
        return self._checked(lambda prefix: self._loop.run_until_complete(timed(prefix)))

    def expect(self):
        address, self._receive = self.contender.expect(f"wake{os.getpid()}.{next(self._runs)}")
        return address

    def receive(self):
        """Seconds from the start of the send until now. Processes share the monotonic clock."""
        sent_at = self._receive()
        return time.monotonic() - sent_at

    def send(self, address):
        self.contender.send(address, time.monotonic())


def _serve(pipe, arguments, options):
    runner = Runner(*arguments, **options)
    pipe.send(None)
    while request := pipe.recv():
        pipe.send(getattr(runner, request[0])(*request[1:]))
    os._exit(0)  # Some peers leave threads that would keep the process.


class Remote:
    """A `Runner` in another process, so that no contender shares an interpreter with another."""

    def __init__(self, *arguments, **options):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, arguments, options))
        self._process.start()
        theirs.close()
        self.answer()

    def ask(self, *request):
        self._pipe.send(request)

    def answer(self):
        return self._pipe.recv()

    def call(self, *request):
        self.ask(*request)
        return self.answer()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

"""Runs functions in forked children, whose failures fail the test."""

import multiprocessing
import os
import signal
from contextlib import contextmanager

FORK = multiprocessing.get_context("fork")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def children(*functions):
    """Start one child for each function. None outlives the block."""
    processes = [FORK.Process(target=function) for function in functions]
    try:
        for process in processes:
            process.start()
        yield processes
    finally:
        for process in processes:
            if process.pid:
                process.kill()
                process.join()


def exit_codes(processes):
    for process in processes:
        process.join(150)
    return [process.exitcode for process in processes]


def run_children(*functions):
    """Run them all at once, to a clean end."""
    with children(*functions) as processes:
        assert exit_codes(processes) == [0] * len(functions)


def was_killed(function):
    """True if the child died of SIGKILL, False if it ended cleanly."""
    with children(function) as processes:
        (code,) = exit_codes(processes)
    assert code in (0, -signal.SIGKILL)
    return code != 0

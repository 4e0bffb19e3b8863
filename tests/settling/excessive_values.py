"""Tries to encode values that are past the limits, with little memory and processor time."""

import resource
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from settlement import UnstorableValue
from settlement.domain.values import MAX_BYTES, encode


@dataclass
class Box:
    content: Any


class Model(BaseModel):
    content: Any


def grown(step, times, value=0):
    for _ in range(times):
        value = step(value)
    return value


def cycle(wrap):
    inner = []
    outer = wrap(inner)
    inner += [outer, outer]
    return outer


def doubling(make=list):
    return grown(lambda part: make([part, part]), 60)


EXCESSIVE = {
    "long text": lambda: "x" * (MAX_BYTES + 1),
    "text that is long in UTF-8": lambda: "é" * (MAX_BYTES // 2 + 1),
    "text that is long once escaped": lambda: ["\0" * (MAX_BYTES - 9)],
    "short texts that are long once escaped": lambda: ["\0" * 500] * 100_000,
    "one text many times": lambda: ["x" * 2**20] * 10**6,
    "one bytearray many times": lambda: [bytearray(2**20)] * 10**6,
    "one text many times in a model": lambda: Model(content=[b"x" * 2**20] * 10**6),
    "one key many times": lambda: [{"k" * 2**20: 0}] * 10**6,
    "long numbers": lambda: [[1 / 3] * 1000] * 10_000,
    "a huge number": lambda: 1 << 10**8,
    "deep lists": lambda: grown(lambda part: [part], 100_000),
    "deep dataclasses": lambda: grown(Box, 1000),
    "deep models": lambda: grown(lambda part: Model(content=part), 1000),
    "a list in itself": lambda: cycle(lambda inner: inner),
    "a dataclass in itself": lambda: cycle(Box),
    "a model in itself": lambda: cycle(lambda inner: Model(content=inner)),
    "doubling lists": doubling,
    "doubling dicts": lambda: grown(lambda part: {"a": part, "b": part}, 60),
    "doubling tuples in a dataclass": lambda: Box(doubling(tuple)),
    "doubling deques in a dataclass": lambda: Box(doubling(deque)),
    "doubling lists in a model": lambda: Model(content=doubling()),
    "doubling models": lambda: grown(lambda part: Model(content=(part, part)), 60),
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (384 << 20, 384 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    for name, make in EXCESSIVE.items():
        print(name, end=": ", flush=True)
        began = time.process_time()
        try:
            encode(make())
        except UnstorableValue:
            print(f"refused in {time.process_time() - began:.3f} s")
        else:
            raise SystemExit("accepted")
    print("all refused")

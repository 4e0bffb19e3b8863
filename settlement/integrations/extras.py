"""Turns a framework's absence into advice."""

from importlib.util import find_spec

from settlement import MissingExtra


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(f"{module} is not installed; run: pip install 'settlement[{extra}]'")

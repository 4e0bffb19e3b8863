"""How a model's command is run: by which shell, and in what environment."""

import os
import shutil
from collections.abc import Mapping
from typing import Any

INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "VIRTUAL_ENV"),
    *("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE"),
)
"""The only variables of this process that a model's commands get."""

# Nobody is there to press a key, or to see colours.
_UNATTENDED = {"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "PYTHONUNBUFFERED": "1"}


def find() -> str:
    """Models write bash. The system's own comes first, so a replay finds the same one."""
    return shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh"


def description(path: str) -> str:
    name = "bash" if path.endswith("bash") else "POSIX sh (there is no bash)"
    return (
        f"Runs the input in a new {name}, with no stdin. Whatever it leaves in the background is "
        "stopped when it exits, so run a server as a task of its own, without &."
    )


def options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options for `start_command`, from those that the application gave."""
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    env = {**inherited, **_UNATTENDED, **(given.get("env") or {})}
    return {"terminal": True, **given, "env": env}

"""The names that a team's agents have in the ledger.

A lead has its conversation's name. A subagent's name also says which member it is and how deep
it stands, so a process can tell whose work a due agent is without reading anything.
"""

import re
from hashlib import sha256
from typing import NamedTuple

from settlement import InvalidName

MEMBER_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""What providers accept as the name of a tool."""

MAX_CONVERSATION = 900

_SUBAGENT = re.compile(rf"({MEMBER_NAME.pattern})#(\d{{1,4}})\.[0-9a-f]{{24}}@(.+)", re.DOTALL)


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:24]


class Address(NamedTuple):
    """Where an agent stands. A lead has depth 0, and its name does not say its `member`."""

    name: str
    conversation: str
    depth: int = 0
    member: str | None = None

    @classmethod
    def of(cls, name: str) -> Address:
        found = _SUBAGENT.fullmatch(name)
        return cls(name, found[3], int(found[2]), found[1]) if found else cls(name, name)

    def child(self, member: str, key: str) -> str:
        """The name of the subagent that the tool call with this key starts."""
        return f"{member}#{self.depth + 1}.{digest(self.name, key)}@{self.conversation}"

    def is_below(self, other: Address) -> bool:
        return self.conversation == other.conversation and self.depth > other.depth


def checked_conversation(name: str) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_CONVERSATION:
        raise InvalidName(
            f"a conversation's name must be text of 1 to {MAX_CONVERSATION} characters, "
            f"not {name!r:.60}"
        )
    if Address.of(name).depth:
        raise InvalidName(f"{name!r} names a subagent, not a conversation")
    return name

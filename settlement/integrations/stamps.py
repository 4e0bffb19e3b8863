"""Receipts as plain data, to ride in a framework's message where the model cannot write."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self
from uuid import uuid4

from settlement import Agent, AsyncAgent
from settlement.integrations.tools.desk import admit

FIELD = "settlement"


class Stamp(NamedTuple):
    """It names its own message, since frameworks give a rewritten message a new id."""

    agent: str
    message_id: str
    receipts: tuple[str, ...]

    @classmethod
    def new(cls, agent: str, receipts: tuple[str, ...]) -> Self:
        return cls(agent, f"msg_{uuid4().hex}", receipts)

    @classmethod
    def read(cls, metadata: object, agent: str) -> Self | None:
        """The stamp in a message's metadata, unless it was copied from another conversation."""
        match metadata.get(FIELD) if isinstance(metadata, Mapping) else None:
            case {"agent": owner, "message_id": str(id), "receipts": [_, *_] as receipts}:
                return cls(agent, id, tuple(receipts)) if owner == agent else None
        return None

    def metadata(self, **more: object) -> dict[str, object]:
        return {FIELD: self._asdict() | {"receipts": list(self.receipts)} | more}


def receipts_of(stamps: Iterable[Stamp]) -> list[str]:
    return [receipt for stamp in stamps for receipt in stamp.receipts]


async def admit_all(agent: Agent | AsyncAgent, stamps: Iterable[Stamp], conn: object) -> None:
    """A message that is stored again, as after compaction, is no error."""
    for stamp in stamps:
        await admit(agent, stamp.receipts, stamp.message_id, conn, exist_ok=True)

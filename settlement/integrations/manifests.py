"""Receipts as plain data, to ride in a framework's message where the model cannot write."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from settlement.integrations.tools.runs import new_message_id

FIELD = "settlement"


class Manifest(NamedTuple):
    """What a message holds. It has its own message id, since frameworks change theirs."""

    agent: str
    message_id: str
    receipts: tuple[str, ...]

    @classmethod
    def new(cls, agent: str, receipts: tuple[str, ...]) -> Self:
        return cls(agent, new_message_id(), receipts)

    @classmethod
    def read(cls, metadata: object, agent: str) -> Self | None:
        """The manifest in a message's metadata, unless it was copied from another conversation."""
        match metadata.get(FIELD) if isinstance(metadata, Mapping) else None:
            case {"agent": owner, "message_id": str(id), "receipts": [_, *_] as receipts}:
                return cls(agent, id, tuple(receipts)) if owner == agent else None
        return None

    def metadata(self, **more: object) -> dict[str, object]:
        return {FIELD: self._asdict() | {"receipts": list(self.receipts)} | more}


def receipts_of(manifests: Iterable[Manifest]) -> list[str]:
    return [receipt for manifest in manifests for receipt in manifest.receipts]

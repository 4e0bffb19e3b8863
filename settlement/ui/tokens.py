"""Reads the tokens that a team's agents have used."""

from collections.abc import Collection

from settlement.concurrency.runtime import drive
from settlement.ledger.engine.engine import Engine
from settlement.ledger.operations import transcripts
from settlement.team import records
from settlement.team.addresses import Address


def tokens_of(engine: Engine, agents: Collection[str]) -> dict[str, int]:
    """Input and output tokens together, for those of these agents that have used any."""
    if engine.codec.locked:
        return {}
    found = {}
    for conversation in {Address.of(name).conversation for name in agents}:
        key = records.key_of(conversation)
        for entry in drive(transcripts.find(engine, records.TRANSCRIPT, key, None)):
            record = records.Record(**entry.value)
            found[record.agent] = record.input_tokens + record.output_tokens
    return {name: used for name, used in found.items() if used and name in agents}

"""An agent's pause for a human, and the human's answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from settlement import AsyncLedger, InvalidArgument
from settlement.team.addresses import Address
from settlement.team.errors import NoSuchApproval
from settlement.team.records import Phase, Record, atomically, lock, notes, records_of

REFUSED = "The user did not approve this call."
OVERTAKEN = "This call was not approved, because a new message came first."


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """One call that awaits approval. A LangGraph `interrupt` has no `tool`, only its value."""

    id: str
    tool: str | None
    arguments: Any = None


@dataclass(frozen=True, slots=True)
class Approval:
    """What a loop returns to pause until `Team.approve`.

    Attributes:
        requests: What the human is asked.
        state: Anything storable that the loop needs in order to go on. It is in no update.
    """

    requests: Sequence[ApprovalRequest]
    state: Any = None


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer to an `Approval`.

    Attributes:
        approved: By the id of each request, whether it may go ahead.
        reason: What to tell the model of a call that may not.
        state: The approval's own.
    """

    approved: Mapping[str, bool]
    reason: str = REFUSED
    state: Any = None


def _key(id: str | None) -> str:
    return f"decision:{id}"


async def decision_for(ledger: AsyncLedger, record: Record, *, overtaken: bool) -> Decision | None:
    """The answer to the approval that an agent awaits. A message that came first refuses it."""
    assert record.ending
    stored = notes(ledger.agent(record.agent))
    asked = await stored.get(record.ending)
    if overtaken:
        refusal = {"approved": {r["id"]: False for r in asked["value"]}, "reason": OVERTAKEN}
        await stored.write({_key(record.ending): refusal}, expect={_key(record.ending): None})
    answer = await stored.get(_key(record.ending))
    return Decision(answer["approved"], answer["reason"], asked["state"]) if answer else None


async def decide(
    ledger: AsyncLedger,
    conversation: str,
    id: str,
    approved: bool | Mapping[str, bool],
    reason: str | None,
) -> None:
    if not isinstance(id, str) or not isinstance(reason, str | None):
        raise InvalidArgument("give the id of an approval's update, and any reason, as text")
    owner = await _asker(ledger, conversation, id)
    agent = ledger.agent(owner)
    requests = [request["id"] for request in (await notes(agent).get(id))["value"]]
    verdicts = dict.fromkeys(requests, approved) if isinstance(approved, bool) else approved
    if not isinstance(verdicts, Mapping) or {
        request: type(verdict) for request, verdict in verdicts.items()
    } != dict.fromkeys(requests, bool):
        raise InvalidArgument(
            f"approved must be True, False, or one of those for each of {requests}"
        )

    async def store(conn: object) -> None:
        await lock(agent)
        if earlier := await notes(agent).get(_key(id)):
            if earlier["approved"] != verdicts:
                raise NoSuchApproval(f"approval {id} was already answered differently")
            return
        if not await _is_open(ledger, await Record.load(agent), id):
            raise NoSuchApproval(f"the work that asked for approval {id} was stopped")
        await notes(agent).write(
            {_key(id): {"approved": dict(verdicts), "reason": reason or REFUSED}}
        )
        await agent.resume()
        await agent.wake()

    await atomically(ledger, store)


async def _asker(ledger: AsyncLedger, conversation: str, id: str) -> str:
    """The agent whose turn with this id ended by asking for approval."""
    records = await records_of(ledger, conversation)
    for record in sorted(records, key=lambda record: record.ending != id):
        match await notes(ledger.agent(record.agent)).get(id):
            case {"kind": Phase.AWAITS_APPROVAL}:
                return record.agent
    raise NoSuchApproval(f"conversation {conversation!r} has asked for no approval {id!r}")


async def _is_open(ledger: AsyncLedger, record: Record, id: str) -> bool:
    if (record.phase, record.ending) != (Phase.AWAITS_APPROVAL, id):
        return False
    calls = await ledger.agent(record.agent).calls()
    return not Address.of(record.agent).depth or any(call.id == record.call for call in calls)

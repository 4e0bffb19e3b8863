"""What commands answer."""

from dataclasses import dataclass

from settlement.domain.states import ParkState
from settlement.domain.vocabulary import Disposition, Outcome, Reason, Route, Status


@dataclass(frozen=True, slots=True)
class Opening:
    """The invocation that a key stands for. `created` is False if the key had been used."""

    id: str
    task_id: str
    created: bool


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to a producer. Its ids and outcome are those of the ending that stands."""

    status: Status
    outcome: Outcome
    result_id: str
    settlement_id: str
    route: Route | None


@dataclass(frozen=True, slots=True)
class Settlement:
    """Where a result ended up. For an admitted call, `result_id` is the call's id."""

    id: str
    result_id: str
    message_id: str | None
    disposition: Disposition | None
    """None while the message is only reserved."""
    duplicate: bool = False


@dataclass(frozen=True, slots=True)
class Reconciled:
    """The reserved messages that were found in the transcript, and those that were not."""

    confirmed: list[str]
    released: list[str]


@dataclass(frozen=True, slots=True)
class TurnStart:
    """What a turn finds: what needed it, the calls that it serves, and any parked wait."""

    reason: Reason | None
    serving: tuple[str, ...]
    park: ParkState | None
    park_ending: Reason | None

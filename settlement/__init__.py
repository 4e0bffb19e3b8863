"""Gets a background task's result to the agent that asked for it, settled exactly once.

Names load on first use. That keeps start-up short, and lets `projections`, which imports the
domain, be imported first.
"""

import projections as _projections
lazy from projections.explanation import Explanation
lazy from projections.filters import Filters
lazy from projections.health import Concern
lazy from projections.metrics import Metrics, TargetMetrics
lazy from projections.statistics import Stats
lazy from projections.trail import TrailEntry
lazy from projections.views import (
    AgentStatus,
    Call,
    Invocation,
    Output,
    ParkedWait,
    Result,
    Waited,
    Wake,
)
lazy from settlement.domain.answers import (
    Receipt,
    Reconciled,
    Settlement,
)
lazy from settlement.domain.errors import (
    AgentBusy,
    AgentClosed,
    AlreadyEnded,
    AlreadyRunning,
    AlreadySettled,
    CorruptLedger,
    Fenced,
    InvalidArgument,
    InvalidName,
    InvalidURL,
    KeyConflict,
    LedgerClosed,
    MissingExtra,
    NestedTransaction,
    NoResult,
    NotALedger,
    NotDue,
    NotInTransaction,
    NotOwner,
    NotReserved,
    NotSettled,
    Refusal,
    ResultErased,
    RetryTransaction,
    SettlementError,
    StorageError,
    Unavailable,
    UnknownInvocation,
    UnstorableValue,
    UnsupportedFormat,
    UsageError,
    WrongDatabase,
    WrongKey,
)
lazy from settlement.domain.values import Error
lazy from settlement.domain.vocabulary import (
    Binding,
    Disposition,
    Kind,
    Mode,
    Outcome,
    Reason,
    Route,
    Standing,
    State,
    Status,
)
lazy from settlement.ledger.admin.erasure import PruneReport
lazy from settlement.ledger.admin.exporting import TransferReport
lazy from settlement.ledger.admin.forgetting import ForgetReport
lazy from settlement.ledger.admin.mending import Mended
lazy from settlement.ledger.admin.rebuild import RebuildReport
lazy from settlement.ledger.admin.rekeying import RekeyReport
lazy from settlement.ledger.api.aio.agent import AsyncAgent, AsyncTurn
lazy from settlement.ledger.api.aio.attempt import AsyncAttempt
lazy from settlement.ledger.api.aio.ledger import AsyncLedger
lazy from settlement.ledger.api.aio.transcript import AsyncTranscript
lazy from settlement.ledger.api.sync.agent import Agent, Turn
lazy from settlement.ledger.api.sync.attempt import Attempt
lazy from settlement.ledger.api.sync.ledger import Ledger
lazy from settlement.ledger.api.sync.transcript import Transcript
lazy from settlement.ledger.application.application import LedgerApplication
lazy from settlement.ledger.audit.findings import Problem
lazy from settlement.ledger.audit.instruments import export_metrics
lazy from settlement.ledger.audit.verify import VerifyReport
lazy from settlement.ledger.operations.expiry import SweepReport
lazy from settlement.ledger.operations.transcripts import Entry
lazy from settlement.producers.command import (
    CommandOptions,
    start_command,
    start_command_async,
)
lazy from settlement.producers.worker import Worker

if getattr(_projections, "BELONGS_TO", None) != "settlement":
    raise ImportError(
        f"settlement needs its own top-level package `projections`, but {_projections!r} comes "
        "first on the import path; rename that one, or move it inside your package"
    )

__all__ = [
    "Agent",
    "AgentBusy",
    "AgentClosed",
    "AgentStatus",
    "AlreadyEnded",
    "AlreadyRunning",
    "AlreadySettled",
    "AsyncAgent",
    "AsyncAttempt",
    "AsyncLedger",
    "AsyncTranscript",
    "AsyncTurn",
    "Attempt",
    "Binding",
    "Call",
    "CommandOptions",
    "Concern",
    "CorruptLedger",
    "Disposition",
    "Entry",
    "Error",
    "Explanation",
    "Fenced",
    "Filters",
    "ForgetReport",
    "InvalidArgument",
    "InvalidName",
    "InvalidURL",
    "Invocation",
    "KeyConflict",
    "Kind",
    "Ledger",
    "LedgerApplication",
    "LedgerClosed",
    "Mended",
    "Metrics",
    "MissingExtra",
    "Mode",
    "NestedTransaction",
    "NoResult",
    "NotALedger",
    "NotDue",
    "NotInTransaction",
    "NotOwner",
    "NotReserved",
    "NotSettled",
    "Outcome",
    "Output",
    "ParkedWait",
    "Problem",
    "PruneReport",
    "Reason",
    "RebuildReport",
    "Receipt",
    "Reconciled",
    "Refusal",
    "RekeyReport",
    "Result",
    "ResultErased",
    "RetryTransaction",
    "Route",
    "Settlement",
    "SettlementError",
    "Standing",
    "State",
    "Stats",
    "Status",
    "StorageError",
    "SweepReport",
    "TargetMetrics",
    "TrailEntry",
    "Transcript",
    "TransferReport",
    "Turn",
    "Unavailable",
    "UnknownInvocation",
    "UnstorableValue",
    "UnsupportedFormat",
    "UsageError",
    "VerifyReport",
    "Waited",
    "Wake",
    "Worker",
    "WrongDatabase",
    "WrongKey",
    "export_metrics",
    "start_command",
    "start_command_async",
]

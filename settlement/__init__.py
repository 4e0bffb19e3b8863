"""Gets a background task's result to the agent that asked for it, settled exactly once.

Names load on first use. That keeps start-up short, and lets `projections`, which imports the
domain, be imported first.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "projections.explanation": "Explanation",
    "projections.filters": "Filters",
    "projections.metrics": "Metrics TargetMetrics",
    "settlement.ledger.admin.mending": "Mended",
    "settlement.ledger.audit.instruments": "export_metrics",
    "projections.health": "Concern",
    "projections.statistics": "Stats",
    "projections.trail": "TrailEntry",
    "projections.views": """
        AgentStatus Call Invocation Output ParkedWait Result Waited Wake
    """,
    "settlement.domain.answers": "Receipt Reconciled Settlement",
    "settlement.domain.errors": """
        AgentBusy AgentClosed AlreadyEnded AlreadyRunning AlreadySettled CorruptLedger Fenced
        InvalidArgument InvalidName InvalidURL KeyConflict LedgerClosed MissingExtra
        NestedTransaction NoResult NotALedger NotDue NotInTransaction NotOwner NotReserved
        NotSettled Refusal ResultErased RetryTransaction SettlementError StorageError
        Unavailable UnknownInvocation UnstorableValue UnsupportedFormat UsageError WrongDatabase
        WrongKey
    """,
    "settlement.domain.values": "Error",
    "settlement.domain.vocabulary": """
        Binding Disposition Kind Mode Outcome Reason Route Standing State Status
    """,
    "settlement.ledger.api.aio.agent": "AsyncAgent AsyncTurn",
    "settlement.ledger.api.aio.attempt": "AsyncAttempt",
    "settlement.ledger.api.aio.ledger": "AsyncLedger",
    "settlement.ledger.api.aio.transcript": "AsyncTranscript",
    "settlement.ledger.api.sync.transcript": "Transcript",
    "settlement.ledger.operations.transcripts": "Entry",
    "settlement.ledger.audit.verify": "VerifyReport",
    "settlement.ledger.admin.erasure": "PruneReport",
    "settlement.ledger.operations.expiry": "SweepReport",
    "settlement.ledger.audit.findings": "Problem",
    "settlement.ledger.admin.rebuild": "RebuildReport",
    "settlement.ledger.api.sync.agent": "Agent Turn",
    "settlement.ledger.api.sync.attempt": "Attempt",
    "settlement.ledger.api.sync.ledger": "Ledger",
    "settlement.ledger.admin.exporting": "TransferReport",
    "settlement.ledger.admin.forgetting": "ForgetReport",
    "settlement.ledger.admin.rekeying": "RekeyReport",
    "settlement.ledger.application.application": "LedgerApplication",
    "settlement.producers.command": "CommandOptions start_command start_command_async",
    "settlement.producers.worker": "Worker",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if TYPE_CHECKING:
    from projections.explanation import Explanation as Explanation
    from projections.filters import Filters as Filters
    from projections.health import Concern as Concern
    from projections.metrics import Metrics as Metrics, TargetMetrics as TargetMetrics
    from projections.statistics import Stats as Stats
    from projections.trail import TrailEntry as TrailEntry
    from projections.views import (
        AgentStatus as AgentStatus,
        Call as Call,
        Invocation as Invocation,
        Output as Output,
        ParkedWait as ParkedWait,
        Result as Result,
        Waited as Waited,
        Wake as Wake,
    )
    from settlement.domain.answers import (
        Receipt as Receipt,
        Reconciled as Reconciled,
        Settlement as Settlement,
    )
    from settlement.domain.errors import (
        AgentBusy as AgentBusy,
        AgentClosed as AgentClosed,
        AlreadyEnded as AlreadyEnded,
        AlreadyRunning as AlreadyRunning,
        AlreadySettled as AlreadySettled,
        CorruptLedger as CorruptLedger,
        Fenced as Fenced,
        InvalidArgument as InvalidArgument,
        InvalidName as InvalidName,
        InvalidURL as InvalidURL,
        KeyConflict as KeyConflict,
        LedgerClosed as LedgerClosed,
        MissingExtra as MissingExtra,
        NestedTransaction as NestedTransaction,
        NoResult as NoResult,
        NotALedger as NotALedger,
        NotDue as NotDue,
        NotInTransaction as NotInTransaction,
        NotOwner as NotOwner,
        NotReserved as NotReserved,
        NotSettled as NotSettled,
        Refusal as Refusal,
        ResultErased as ResultErased,
        RetryTransaction as RetryTransaction,
        SettlementError as SettlementError,
        StorageError as StorageError,
        Unavailable as Unavailable,
        UnknownInvocation as UnknownInvocation,
        UnstorableValue as UnstorableValue,
        UnsupportedFormat as UnsupportedFormat,
        UsageError as UsageError,
        WrongDatabase as WrongDatabase,
        WrongKey as WrongKey,
    )
    from settlement.domain.values import Error as Error
    from settlement.domain.vocabulary import (
        Binding as Binding,
        Disposition as Disposition,
        Kind as Kind,
        Mode as Mode,
        Outcome as Outcome,
        Reason as Reason,
        Route as Route,
        Standing as Standing,
        State as State,
        Status as Status,
    )
    from settlement.ledger.admin.erasure import PruneReport as PruneReport
    from settlement.ledger.admin.exporting import TransferReport as TransferReport
    from settlement.ledger.admin.forgetting import ForgetReport as ForgetReport
    from settlement.ledger.admin.mending import Mended as Mended
    from settlement.ledger.admin.rebuild import RebuildReport as RebuildReport
    from settlement.ledger.admin.rekeying import RekeyReport as RekeyReport
    from settlement.ledger.api.aio.agent import AsyncAgent as AsyncAgent, AsyncTurn as AsyncTurn
    from settlement.ledger.api.aio.attempt import AsyncAttempt as AsyncAttempt
    from settlement.ledger.api.aio.ledger import AsyncLedger as AsyncLedger
    from settlement.ledger.api.aio.transcript import AsyncTranscript as AsyncTranscript
    from settlement.ledger.api.sync.agent import Agent as Agent, Turn as Turn
    from settlement.ledger.api.sync.attempt import Attempt as Attempt
    from settlement.ledger.api.sync.ledger import Ledger as Ledger
    from settlement.ledger.api.sync.transcript import Transcript as Transcript
    from settlement.ledger.application.application import LedgerApplication as LedgerApplication
    from settlement.ledger.audit.findings import Problem as Problem
    from settlement.ledger.audit.instruments import export_metrics as export_metrics
    from settlement.ledger.audit.verify import VerifyReport as VerifyReport
    from settlement.ledger.operations.expiry import SweepReport as SweepReport
    from settlement.ledger.operations.transcripts import Entry as Entry
    from settlement.producers.command import (
        CommandOptions as CommandOptions,
        start_command as start_command,
        start_command_async as start_command_async,
    )
    from settlement.producers.worker import Worker as Worker
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'settlement' has no attribute {name!r}")
        found = import_module("projections")
        if getattr(found, "BELONGS_TO", None) != "settlement":
            raise ImportError(
                f"settlement needs its own top-level package `projections`, but {found!r} comes "
                "first on the import path; rename that one, or move it inside your package"
            )
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__():
        return __all__

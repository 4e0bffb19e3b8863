"""Cancels on the server what has ended in the ledger, and deletes the records of calls.

It works from the records alone, so a cancel or a deadline reaches the server even if no process
was running when it came.
"""

import asyncio
import logging
from collections.abc import Container
from datetime import UTC, datetime

from settlement import Invocation, UnknownInvocation
from settlement.integrations.mcp import calls, wire
from settlement.integrations.mcp.calls import Remote
from settlement.integrations.mcp.connection import REQUEST_TIMEOUT, describe
from settlement.integrations.mcp.records import Record, Terms

log = logging.getLogger("settlement")


async def clean_up(remote: Remote, followed: Container[str]) -> None:
    """Look at each call that this process is not following."""
    for record in await remote.records.all():
        if record.task in followed:
            continue
        try:
            task = await remote.ledger.get(record.task)
        except UnknownInvocation:  # Its conversation was forgotten.
            task = None
        if (task is None or task.outcome) and await _cancel(remote, record, task):
            await remote.records.delete(record)


async def _cancel(remote: Remote, record: Record, task: Invocation | None) -> bool:
    """False if it is to be tried again."""
    if not (record.handle or record.unanswered):
        return True
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT), remote.connection.client() as client:
            handle = record.handle
            if not handle and task and not task.erased:
                tool = (task.target or "").partition(".")[2]
                if tool in remote.connection.keyed:
                    # The key finds the task if there is one. A new one has no time to run.
                    answer = await calls.send(client, tool, Terms.of(task), record, timeout_ms=0)
                    handle = answer.task_id if isinstance(answer, wire.CreateTaskResult) else None
            if handle:
                await client.request(wire.CANCEL, wire.TaskParams(task_id=handle))
    except Exception as error:
        if not calls.is_forgotten(error):
            log.info("cannot yet cancel %s on its server: %s", record.task, describe(error))
            if task and task.ended_at:
                return (datetime.now(UTC) - task.ended_at).total_seconds() > remote.give_up_after
    return True

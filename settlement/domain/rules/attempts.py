"""Attempts. One at a time holds the work, and only that one may report on it."""

from settlement.domain import commands as c, events as e
from settlement.domain.draft import Draft
from settlement.domain.errors import AlreadyEnded, AlreadyRunning, Fenced
from settlement.domain.rules import ending
from settlement.domain.vocabulary import Outcome


def start(draft: Draft, command: c.StartAttempt) -> bool:
    task, id, attempt = draft.book.invocation(command.id), command.id, command.attempt
    if task.past_deadline(draft.now):  # A refusal would leave that unrecorded.
        ending.up_to_date(draft, id)
        return False
    if task.work.attempt == attempt:
        return True
    if task.result.outcome:
        raise AlreadyEnded(f"{id} has ended as {task.result.outcome}; skip the work")
    if task.work.attempt:
        raise AlreadyRunning(f"{id} is held by attempt {task.work.attempt}; try later")
    if (id, "StartAttempt", attempt) in draft.book.used:
        raise Fenced(f"attempt {attempt} on {id} is over; start another under a new id")
    draft.apply(
        e.AttemptStarted(at=draft.now, invocation_id=id, attempt=attempt, lease=command.lease)
    )
    return True


def abandon(draft: Draft, command: c.Abandon) -> None:
    id = command.id
    if ending.up_to_date(draft, id).work.attempt != command.attempt:
        return
    if command.error is not None:
        ending.publish(draft, c.Publish(id=id, outcome=Outcome.FAILED, error=command.error))
    task = draft.book.invocation(id)
    if task.work.attempts < task.request.max_attempts and not task.result.outcome:
        draft.apply(e.AttemptAbandoned(at=draft.now, invocation_id=id, reason=command.reason))
    elif task.running:  # After an error it still is, if another outcome had been announced.
        ending.end(draft, task, command.outcome, command.reason)


def note_progress(draft: Draft, command: c.NoteProgress) -> bool:
    task = ending.up_to_date(draft, command.id)
    ending.check_attempt(task, command.attempt)
    if task.running and not draft.is_repeat(task.agent, command, command.key):
        note = draft.body(command.note)
        draft.apply(e.ProgressNoted(at=draft.now, invocation_id=task.id, note=note))
    return task.running


def note_output(draft: Draft, note: c.NoteOutput) -> None:
    """A command that is cut short may still print as it stops, so an ending does not bar this."""
    task, chunk = ending.up_to_date(draft, note.id), draft.body(note.chunk)
    ending.check_attempt(task, note.attempt)
    if not chunk or task.result.value or task.result.erased or note.offset < task.work.output_size:
        return
    draft.apply(
        e.OutputNoted(
            at=draft.now,
            invocation_id=task.id,
            offset=note.offset,
            chunk=chunk,
            printed_at=note.printed_at,
            cut_start=note.cut_start,
            cut_end=note.cut_end,
            kept_from=note.kept_from,
        )
    )

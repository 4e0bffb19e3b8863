# Generated from ../aio/transcript.py by `make generate`. Do not edit.
"""An agent's messages, stored by the ledger."""

from collections.abc import Mapping
from typing import Any, cast

from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.operations import transcripts
from settlement.ledger.operations.admission import References
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.transcripts import Entry


class Transcript:
    """An ordered list of keyed values, in the ledger's schema and under its cipher.

    A value is anything that a result can be. Names and keys are not encrypted, and may have
    250 characters. The writes of a turn's transcript raise `Fenced` once the turn has ended.
    """

    def __init__(self, caller: Caller, name: str) -> None:
        self._caller = caller
        self._run = cast("SyncEngine", caller.engine).run
        self.name = transcripts.checked_transcript_name(name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} of {self._caller.name!r}>"

    def read(self, *, after: str | None = None, last: int | None = None) -> list[Entry]:
        """Read the entries.

        Args:
            after: Only the entries that follow the one with this key, if there is one.
            last: At most this many, from the end.

        Returns:
            The entries, in the order in which their keys were first written.
        """
        return self._run(transcripts.read(self._caller, self.name, after, last))

    def get(self, key: str) -> Any:
        """Read one entry.

        Args:
            key: The entry's key.

        Returns:
            Its value, or None if there is no such entry.
        """
        return self._run(transcripts.get(self._caller, self.name, key))

    def append(self, *values: object, conn: object = None) -> list[str]:
        """Add values at the end in one commit.

        Args:
            values: What to store. None raises `UnstorableValue`.
            conn: A connection whose transaction to join.

        Returns:
            The keys that they were given.
        """
        return self._run(transcripts.append(self._caller, self.name, values, conn))

    def write(
        self,
        entries: Mapping[str, object],
        *,
        expect: Mapping[str, object] | None = None,
        admit: Mapping[str, References] | None = None,
        also: Mapping[str, Mapping[str, object]] | None = None,
        conn: object = None,
    ) -> bool:
        """Add, replace and delete entries in one commit.

        Args:
            entries: Values by key. A new key goes at the end, a known one keeps its place,
                and a value of None deletes its entry.
            expect: The values that these keys must have now; None for no entry.
            admit: By a message's id, the results and calls that it holds. They are settled in
                the same commit, as by the agent's `admit` with `exist_ok`.
            also: By name, entries for the agent's other transcripts, in the same commit.
            conn: A connection whose transaction to join.

        Returns:
            False if `expect` did not hold, in which case nothing was written.

        Raises:
            AlreadySettled: One of `admit` is in another message. Nothing was written.
        """
        return self._run(
            transcripts.write(self._caller, self.name, entries, expect, admit, also, conn)
        )

    def clear(self, *, conn: object = None) -> None:
        """Delete every entry. The results that they held stay settled.

        Args:
            conn: A connection whose transaction to join.
        """
        self._run(transcripts.clear(self._caller, self.name, conn))

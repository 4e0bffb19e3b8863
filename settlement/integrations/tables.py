"""What applications' own migrations call for an adapter's tables.

Those migrations are replayed on every new database, so the name must stay importable.
"""


class Tables:
    """An adapter has no tables of its own: the ledger's migrations make the one for transcripts."""

    def sql(self, *, sqlite: bool) -> list[str]:
        """No statements."""
        return []


TABLES = Tables()

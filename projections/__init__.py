"""Pure folds over the settlement ledger's events: its views, wait answers and audit trail."""

BELONGS_TO = "settlement"
"""Tells this package from an application's own package of the same name."""

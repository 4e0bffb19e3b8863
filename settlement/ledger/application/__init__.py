"""The ledger as an `eventsourcing` application, for its notification log and its projections."""

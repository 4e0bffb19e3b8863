"""Tools for a model, and an adapter for each framework. They reach the ledger by its public API."""

"""The ledger under crashes, outages, poolers, forks and races."""

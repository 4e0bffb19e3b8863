"""The handles that users hold: the ledger, agents, turns and attempts."""

"""Runs many processes on one ledger, harms them at random, and checks what was delivered."""

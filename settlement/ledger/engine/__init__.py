"""Runs commands: loads their states, saves their changes, and tries again after a race."""

"""Reads the log: trails, explanations and verification."""

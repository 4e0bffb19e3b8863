"""Maintenance: rebuilding, erasing, exporting and importing."""

"""Producers that come with the library: commands and workers."""

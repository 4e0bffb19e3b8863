"""Threads, asyncio, signals and forks. Nothing here knows of ledgers."""

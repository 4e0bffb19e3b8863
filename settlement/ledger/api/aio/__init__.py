"""The asyncio handles. `make generate` derives the blocking ones from these."""

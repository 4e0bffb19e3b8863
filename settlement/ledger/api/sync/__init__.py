"""The blocking handles, generated from the asyncio ones."""

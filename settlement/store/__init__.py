"""Storage: the log, bodies and views on SQLite or PostgreSQL, and the wake-ups."""

"""Reads what a run left in the database, in plain SQL. Only this file knows the ledger's tables."""

import json

from tests.support.helpers import sql

MESSAGES = "CREATE TABLE messages (id TEXT, agent TEXT, entries TEXT)"
"""The transcripts. They have no unique key, so only the ledger keeps a result from coming twice."""


def messages(url):
    """The id, agent and entries of each message."""
    rows = sql(url, "SELECT id, agent, entries FROM messages")
    return [(id, agent, json.loads(entries)) for id, agent, entries in rows]


def events(url):
    """The stream, topic and facts of each event in the log."""
    for key, lines in sql(url, "SELECT stream, events FROM settlement_log"):
        for line in lines.split("\n"):
            topic, _, facts = line.partition(" ")
            yield f"inv_{key.hex()}", topic, json.loads(facts.removeprefix("="))

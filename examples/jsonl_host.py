"""A host with its own storage, a JSON Lines file, that uses only the core.

Each line holds all that one command did. An admission's line also holds the transcript's message,
so the settlement and the message are stored together or not at all. One process may write.
"""

import json
import os
import time
from pathlib import Path

from settlement.domain import Book, commands as c, events
from settlement.domain.errors import AlreadySettled
from settlement.domain.values import Error


class Host:
    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()
        self.load()

    def load(self):
        stored = self.path.read_bytes()
        whole = stored[: stored.rfind(b"\n") + 1]
        os.truncate(self.path, len(whole))  # A line that was cut short was never acknowledged.
        lines = [json.loads(line) for line in whole.splitlines()]
        history = [json.dumps(event) for line in lines for event in line["events"]]
        self.book = Book.replay(map(events.from_json, history))
        self.values = {digest: value for x in lines for digest, value in x["values"].items()}
        self.transcript = [line["message"] for line in lines if line["message"]]

    def handle(self, command, message=None):
        decision = self.book.handle(command, now=time.time())
        values = {
            digest: str(value) if isinstance(value, Error) else value
            for digest, value in decision.values.items()
        }
        happened = [event.model_dump(mode="json") for event in decision.events]
        try:
            line = json.dumps({"events": happened, "values": values, "message": message})
            with self.path.open("a") as file:
                file.write(line + "\n")
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self.load()  # The book is ahead of the file.
            raise
        self.values |= values
        self.transcript += [message] if message else []
        return decision.answer

    def deliver(self, agent, results, message_id):
        bodies = [task.result.value or task.result.error for task in results]
        message = {"id": message_id, "results": [x and self.values[x.digest] for x in bodies]}
        ids = [task.result_id for task in results]
        admit = c.Admit(agent=agent, results=ids, message_id=message_id, exist_ok=False)
        self.handle(admit, message)


host = Host("ledger.jsonl")
task = host.handle(c.Open(agent="chat", key="m1:call_1", input="Why is the sky blue?"))
host.handle(c.Publish(id=task.id, value="Rayleigh scattering"))

with host.path.open("a") as file:  # The process dies in the middle of a line.
    file.write('{"events": [{"type": "CallerAdm')
host = Host("ledger.jsonl")

print("The producer tries again:", host.handle(c.Publish(id=task.id, value="Rayleigh scattering")))
results = host.book.inbox("chat")
host.deliver("chat", results, "m2")
try:
    host.deliver("chat", results, "m3")
except AlreadySettled as refusal:
    print("A second delivery is refused:", refusal)

restarted = Host("ledger.jsonl")
assert restarted.book == host.book
assert restarted.transcript == [{"id": "m2", "results": ["Rayleigh scattering"]}]
print("The transcript:", restarted.transcript)

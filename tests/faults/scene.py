"""Agents with work in every state, for one write to be interrupted among them."""

import uuid
from collections import Counter
from contextlib import contextmanager


class Scene:
    """Its agents have names of their own, so that many scenes can share one ledger."""

    def __init__(self, ledger, transcript, advance):
        self.ledger, self.transcript, self.advance = ledger, transcript, advance
        self.prefix = uuid.uuid4().hex
        self.url = transcript.url
        self.exposed = False
        """Whether a fault may strike now."""
        chat = self.chat
        with ledger.transaction() as conn:
            tasks = chat.open_many(["running", "a", "b", "old"], work_item="item", max_attempts=9)
            self.running, *self.ended, self.settled = [task.id for task in tasks]
            self.ended_tasks = tasks[1:-1]
            self.child = self.other.open("child", parent=self.running).id
            self.call = self.other.call("question", to=chat.name, input="why?").id
            ledger.publish_many({task.id: f"result {task.key}" for task in tasks[1:]})
            chat.admit(self.settled, message_id="earlier", conn=conn)
        self.generation = chat.status().generation

    @property
    def chat(self):
        return self.ledger.agent(f"{self.prefix}-chat")

    @property
    def other(self):
        return self.ledger.agent(f"{self.prefix}-other")

    @property
    def message(self):
        return f"{self.prefix}-message"

    @contextmanager
    def exposure(self, exposed=True):
        before, self.exposed = self.exposed, exposed
        try:
            yield
        finally:
            self.exposed = before

    @contextmanager
    def turn(self):
        """A turn whose own start and end are spared."""
        exposed = self.exposed
        with self.exposure(False), self.chat.turn(takeover=True) as turn, self.exposure(exposed):
            yield turn

    def outlast_leases(self):
        for _ in ("suspected", "lapsed"):
            self.advance(100)
            self.ledger.admin.sweep()

    def facts(self):
        """All that a user could see, in terms that are the same in every scene."""
        query = f"SELECT count(*) FROM messages WHERE id = '{self.message}'"
        with self.ledger.transaction() as conn:
            found = {"messages": conn.execute(query).fetchall()}
        found["transcript"] = [entry.value for entry in self.chat.transcript().read()]
        found["transcripts"] = self.chat.transcripts()
        output = self.chat.output(self.running)
        found["printed"] = output.running and output.data
        for agent in (self.chat, self.other):
            status = agent.status()
            found[agent.name.removeprefix(self.prefix)] = (
                (status.generation, status.paused, status.closed, status.parked),
                (status.running, status.queued, status.reserved),
                [(call.key, call.accepted) for call in agent.calls()],
                [self._facts_of(agent, task) for task in agent.tasks()],
            )
        return found

    def _facts_of(self, agent, task):
        value = task.result_id and task.state != "produced" and not task.erased
        return (
            (task.key, task.input, task.progress, task.state, task.outcome, task.disposition),
            (task.erased, task.message_id == self.message, value and agent.result(task).value),
        )

    def events(self):
        trails = (self.ledger.audit.trail(agent=agent.name) for agent in (self.chat, self.other))
        return Counter(entry.event for trail in trails for entry in trail)

"""`eventsourcing` as it comes: no views, and settling is not atomic with the transcript."""

from contextlib import closing, contextmanager
from uuid import NAMESPACE_URL, uuid5

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from psycopg.conninfo import conninfo_to_dict

from benchmarks.contenders import BODY, Contender


class Task(Aggregate):
    def __init__(self, key):
        self.key = key

    @staticmethod
    def create_id(key):
        return uuid5(NAMESPACE_URL, key)

    @event("Published")
    def publish(self, body):
        self.body = body

    @event("Settled")
    def settle(self, message_id):
        self.message_id = message_id


class Stock(Contender):
    def __init__(self, url):
        super().__init__(url)
        env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": url}
        if self.postgres:
            parts = {"password": "unused", "port": 5432, **conninfo_to_dict(url)}
            env = {f"POSTGRES_{name.upper()}": str(value) for name, value in parts.items()}
            env["PERSISTENCE_MODULE"] = "eventsourcing.postgres"
        self.app = Application(env)

    @contextmanager
    def lane(self, number):
        def handoff(key):
            task = Task(key)
            self.app.save(task)
            task.publish(BODY)
            self.app.save(task)
            task = self.app.repository.get(task.id)
            conn.execute(self.insert, (key, task.body))
            task.settle(key)
            self.app.save(task)

        with closing(self.connect()) as conn:
            yield handoff

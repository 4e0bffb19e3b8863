"""An agent loop with no framework, and two that store a message and its receipts apart."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

from settlement import Ledger
from settlement.integrations.tools import Reply
from tests.support.helpers import connect, is_postgres

TABLE = "CREATE TABLE IF NOT EXISTS history (conversation TEXT, position INTEGER, message TEXT)"


def execute(url, conn, statement, *params):
    return conn.execute(statement.replace("?", "%s") if is_postgres(url) else statement, params)


class PlainLoop:
    def load(self, url, conn, conversation):
        conn.execute(TABLE)
        conn.commit()
        query = "SELECT message FROM history WHERE conversation = ? ORDER BY position"
        messages = [json.loads(row[0]) for row in execute(url, conn, query, conversation)]
        conn.commit()
        return messages

    def transcript(self, url, conversation):
        with closing(connect(url)) as conn:
            return [message["text"] for message in self.load(url, conn, conversation)]

    def commit(self, conn, write, admit):
        admit()
        write()
        conn.commit()

    def key(self, message, call_id):
        return f"{message['id']}:{call_id}"

    def run(self, run):
        with Ledger(run.url) as ledger, closing(connect(run.url)) as conn:
            tasks = run.tools.bind(ledger.agent(run.conversation))
            messages = self.load(run.url, conn, run.conversation)

            def store(role, text, receipts=(), calls=()):
                message = {"id": uuid4().hex, "role": role, "text": text, "calls": calls}
                row = run.conversation, len(messages), json.dumps(message)
                self.commit(
                    conn,
                    lambda: execute(run.url, conn, "INSERT INTO history VALUES (?, ?, ?)", *row),
                    lambda: tasks.admit(receipts, message_id=message["id"], conn=conn),
                )
                messages.append(message)

            def answer(call):
                id, name, arguments = call
                if name not in run.tools:
                    return Reply(arguments["text"])
                return tasks.call(name, arguments, key=self.key(messages[-1], id))

            if run.prompt:
                store("user", run.prompt)
            while messages and (messages[-1]["role"] != "assistant" or messages[-1]["calls"]):
                with ThreadPoolExecutor() as pool:
                    replies = list(pool.map(answer, messages[-1]["calls"]))
                for reply in replies:
                    store("tool", reply.text, reply.receipts)
                if late := tasks.late():
                    store("user", late.text, late.receipts)
                said = run.model([message["text"] for message in messages])
                store(
                    "assistant", said.text, calls=[(c.id, c.name, c.arguments) for c in said.calls]
                )


class MarksFirst(PlainLoop):
    def commit(self, conn, write, admit):
        for step in (admit, write):
            step()
            conn.commit()


class WritesFirst(PlainLoop):
    def commit(self, conn, write, admit):
        for step in (write, admit):
            step()
            conn.commit()

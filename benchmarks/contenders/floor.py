"""One table written by hand, with no log: about the least that a handoff can cost."""

from contextlib import closing, contextmanager

from benchmarks.contenders import BODY, Contender


class Floor(Contender):
    def __init__(self, url):
        super().__init__(url)
        with closing(self.connect()) as conn:
            conn.execute("CREATE TABLE tasks (key TEXT PRIMARY KEY, body TEXT, message TEXT)")

    @contextmanager
    def lane(self, number):
        opening = self.sql("INSERT INTO tasks (key) VALUES (?) ON CONFLICT DO NOTHING")
        publish = self.sql("UPDATE tasks SET body = ? WHERE key = ? AND body IS NULL")
        read = self.sql("SELECT body FROM tasks WHERE key = ?")
        settle = self.sql("UPDATE tasks SET message = ? WHERE key = ? AND message IS NULL")

        def handoff(key):
            conn.execute(opening, (key,))
            conn.execute(publish, (BODY, key))
            (body,) = conn.execute(read, (key,)).fetchone()
            conn.execute("BEGIN" if self.postgres else "BEGIN IMMEDIATE")
            if conn.execute(settle, (key, key)).rowcount:
                conn.execute(self.insert, (key, body))
            conn.execute("COMMIT")

        with closing(self.connect()) as conn:
            yield handoff

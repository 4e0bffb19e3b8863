"""Absurd: `spawn`, `work_batch`, `await_task_result`, and a keyed insert."""

import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import absurd_sdk

from benchmarks.contenders import BODY, POLL, WORKERS, Contender


class Absurd(Contender):
    def __init__(self, url):
        super().__init__(url)
        absurdctl = Path(sys.executable).with_name("absurdctl")
        subprocess.run([absurdctl, "init", "-d", url], check=True, capture_output=True)

    @contextmanager
    def _app(self, number):
        # On a shared queue, a lane could claim another's task and leave that one polling.
        with closing(self.connect()) as conn:
            app = absurd_sdk.Absurd(conn, queue_name=f"lane{number}")
            app.create_queue()
            app.register_task("work")(lambda params, context: BODY)
            yield app, conn

    @contextmanager
    def lane(self, number):
        def handoff(key):
            task = app.spawn("work", None, idempotency_key=key)
            app.work_batch()
            conn.execute(self.insert, (key, app.await_task_result(task["task_id"]).result))

        with self._app(number) as (app, conn):
            yield handoff

    @contextmanager
    def fan_out(self, number):
        def run(keys):
            with conn.transaction():
                tasks = [app.spawn("work", None, idempotency_key=key) for key in keys]
            with conn.transaction():
                app.work_batch(batch_size=len(keys))
            bodies = [app.await_task_result(task["task_id"]).result for task in tasks]
            self.write_many(conn, list(zip(keys, bodies, strict=True)))

        with self._app(number) as (app, conn):
            yield run

    @contextmanager
    def with_parents(self, number):
        def run(key):
            parents.spawn("parent", key, idempotency_key=key)
            parents.work_batch()

        with self.lane(number) as handoff, self._app(f"{number}_parents") as (parents, _):
            parents.register_task("parent")(lambda key, context: handoff(key))
            yield run

    @contextmanager
    def with_worker(self, number):
        def result_of(task):
            while (found := app.fetch_task_result(task["task_id"])).state != "completed":
                time.sleep(POLL)
            return found.result

        def run(keys):
            with conn.transaction():
                tasks = [app.spawn("work", None, idempotency_key=key) for key in keys]
            self.write_many(conn, list(zip(keys, map(result_of, tasks), strict=True)))

        with self._app(number) as (app, conn), self._app(number) as (worker, _):
            options = {"concurrency": WORKERS, "poll_interval": POLL}
            thread = threading.Thread(target=worker.start_worker, kwargs=options)
            thread.start()
            yield run
            worker.stop_worker()
            thread.join()

"""Celery gets the work to a worker at least once; the ledger settles its result once.

With LEDGER_URL set to a PostgreSQL URL and BROKER_URL to a Redis URL, run in this directory:

    celery -A tasks worker
    python caller.py
"""

import os
import time
from contextlib import suppress
from functools import cache

from celery import Celery

from settlement import AlreadyEnded, AlreadyRunning, Fenced, Ledger, Unavailable

# Both are short, so that a kill shows within seconds.
LEASE = 2
VISIBILITY_TIMEOUT = 3

app = Celery("tasks", broker=os.environ["BROKER_URL"])
app.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    worker_prefetch_multiplier=1,
    broker_transport_options={
        "visibility_timeout": VISIBILITY_TIMEOUT,
        "unacked_restore_interval": 1,
        "unacked_restore_throttle": 1,
        "unacked_mutex_expire": VISIBILITY_TIMEOUT,
    },
)


@cache
def ledger() -> Ledger:
    return Ledger(os.environ["LEDGER_URL"], lease=LEASE)


# A message may come again while its first holder is alive, or is dead but not yet found out.
# Trying later covers both: by then the work has ended, or the lease has lapsed.
@app.task(autoretry_for=(AlreadyRunning, Unavailable), max_retries=None, default_retry_delay=1)
def read_report(invocation_id: str) -> None:
    with suppress(AlreadyEnded, Fenced), ledger().attempt(invocation_id) as attempt:
        pages, done = attempt.invocation.input["pages"], attempt.invocation.progress or 0
        for page in range(done + 1, pages + 1):
            if attempt.cancelled:
                return
            time.sleep(0.25)
            attempt.progress(page)
        attempt.publish(f"read {pages} pages")

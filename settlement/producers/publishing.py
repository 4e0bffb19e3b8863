"""Publishes finished work, and waits out a restart of the database to do so."""

import time

from settlement.domain.errors import Unavailable
from settlement.domain.values import Error
from settlement.ledger.api.sync.attempt import Attempt

PUBLISH_FOR = 3600.0
"""Seconds for which a result waits for the database to come back, if it is still wanted."""


def publish_patiently(attempt: Attempt, value: object, error: Error | None = None) -> None:
    give_up = time.monotonic() + PUBLISH_FOR
    while True:
        try:
            attempt.publish(value, outcome="failed" if error else "succeeded", error=error)
        except Unavailable:
            if attempt.cancelled or time.monotonic() > give_up:
                raise
            time.sleep(1)
        else:
            return

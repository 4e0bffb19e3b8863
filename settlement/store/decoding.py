"""Stored events back into objects. Apart from the mapper, since `eventsourcing` is slow to load."""

import json

from settlement.domain.errors import CorruptLedger
from settlement.domain.events import TOPICS, Event


def parse(topic: str, state: str | bytes) -> Event:
    """Read one event, through its class's `upcast_v1_v2` and so on if it is older."""
    try:
        cls = TOPICS[topic]
        if cls.class_version == 1:
            event: Event = cls.__pydantic_validator__.validate_json(state)
            return event
        facts = json.loads(state)
        for version in range(facts.pop("class_version", 1), cls.class_version):
            getattr(cls, f"upcast_v{version}_v{version + 1}")(facts)
        return cls.model_validate(facts)
    except (KeyError, ValueError):
        raise CorruptLedger(f"a stored {topic!r:.60} event cannot be read") from None

"""Stored events back into objects. Apart from the mapper, since `eventsourcing` is slow to load."""

import json
from json.encoder import encode_basestring

from settlement.domain.errors import CorruptLedger
from settlement.domain.events import TOPICS, Event, InvocationEvent


def parse(stream: str, topic: str, state: str | bytes) -> Event:
    """Read one event, through its class's `upcast_v1_v2` and so on if it is older."""
    try:
        cls, text = TOPICS[topic], state if isinstance(state, str) else state.decode()
        if issubclass(cls, InvocationEvent):  # Its id is stored only as that of the stream.
            text = f'{text.rstrip()[:-1]},"invocation_id":{encode_basestring(stream)}}}'
        if cls.class_version == 1:
            event: Event = cls.__pydantic_validator__.validate_json(text)
            return event
        facts = json.loads(text)
        for version in range(facts.pop("class_version", 1), cls.class_version):
            getattr(cls, f"upcast_v{version}_v{version + 1}")(facts)
        return cls.model_validate(facts)
    except KeyError, ValueError:
        raise CorruptLedger(f"a stored {topic!r:.60} event cannot be read") from None

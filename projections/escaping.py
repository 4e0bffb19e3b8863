"""Keeps stored text from acting on a terminal, or misleading a reader."""

import re

# Control codes, surrogates, and the marks that break a line or reverse its direction.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: object) -> str:
    """The text with all that a terminal would act on spelled out as escapes."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))

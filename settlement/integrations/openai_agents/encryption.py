"""Works beneath the SDK's `EncryptedSession`, which passes on only ciphertext.

Receipts are matched to items by their text, and late results must be stored through the wrapper
or it would skip them. It does not make itself known, and it forwards `run` and `catch_up` to the
session beneath, which would then store plain text. So that session looks for it.
"""

import gc
import json
import sys
from typing import Any

_MODULE = "agents.extensions.memory.encrypt_session"


def is_envelope(item: Any) -> bool:
    return isinstance(item, dict) and "__enc__" in item


def decrypted(item: Any, wrapper: Any) -> Any:
    return json.loads(wrapper.cipher.decrypt(item["payload"])) if is_envelope(item) else item


def encrypting_wrapper(session: object) -> Any:
    """The `EncryptedSession` around `session`, at any depth, or None."""
    if _MODULE not in sys.modules:
        return None
    for wrapper in _wrappers(session):
        if isinstance(wrapper, sys.modules[_MODULE].EncryptedSession):
            return wrapper
        if outer := encrypting_wrapper(wrapper):
            return outer
    return None


def _wrappers(session: object) -> list[Any]:
    holders = gc.get_referrers(session)
    if dicts := [h for h in holders if type(h) is dict and h.get("underlying_session") is session]:
        holders += gc.get_referrers(*dicts)
    sdk = [holder for holder in holders if type(holder).__name__.endswith("Session")]
    return [holder for holder in sdk if getattr(holder, "underlying_session", None) is session]

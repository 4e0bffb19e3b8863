"""A live page on a ledger, as an ASGI app. It needs the `ui` extra."""

from settlement.domain.errors import MissingExtra

try:
    from settlement.ui.app import create_app
except ModuleNotFoundError as error:
    raise MissingExtra(f"the page needs {error.name}; install settlement[ui]") from None

__all__ = ["create_app"]

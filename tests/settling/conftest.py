from tests.support.children import crash, spawn

__all__ = ["crash", "spawn"]

from tests.operations.conftest import api, made  # noqa: F401

from tests.support.children import crash as crash, spawn as spawn

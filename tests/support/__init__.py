"""What the tests share: servers, processes and small helpers."""

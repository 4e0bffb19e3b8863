"""The `settlement` command."""

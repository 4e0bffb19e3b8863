"""Measures the library beside its peers. `make bench` runs it."""

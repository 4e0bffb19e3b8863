"""The rules: identities, events and the two reducers. No I/O and no clock."""

"""What each command causes. A rule reads a `Draft`, applies events to it, and gives the answer."""

"""What each public method does, written once for the blocking and the async handles."""

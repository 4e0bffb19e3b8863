"""The supervisor's entry point. It closes standard output once it holds the work."""

import os
import pickle
import sys


def main() -> None:
    sys.path[:], orders = pickle.load(sys.stdin.buffer)
    if os.fork():  # The caller reaps this process at once, and init inherits the supervisor.
        os._exit(0)
    try:
        from settlement.producers.supervisor import supervise

        supervise(**pickle.loads(orders))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", end="")


if __name__ == "__main__":
    main()

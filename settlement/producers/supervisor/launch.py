"""The supervisor's entry point. Its arguments are the import path, and stdin is the control socket.

It prints its process id once it is ready, or else what went wrong, and closes standard output.
"""

import os
import signal
import socket
import sys


def main() -> None:
    sys.path[:] = sys.argv[1:]
    _reset_signals()
    if os.fork():  # The caller reaps this process at once, and init inherits the supervisor.
        os._exit(0)
    try:
        from settlement.producers.supervisor.server import serve
    except Exception as error:
        print(f"{type(error).__name__}: {error}", end="")
        return
    print(os.getpid(), end="", flush=True)
    control, null = socket.socket(fileno=os.dup(0)), os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1):
        os.dup2(null, standard)
    serve(control)


def _reset_signals() -> None:
    """What the caller ignores or blocks survives `exec`. An ignored SIGCHLD loses exit codes."""
    restored_by_popen = {signal.SIGPIPE, signal.SIGXFSZ}
    for number in signal.valid_signals() - restored_by_popen:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


if __name__ == "__main__":
    main()

"""Starts the functions of `programs` as processes, without importing FastMCP for each.

`launcher.py SOCKET` imports them once, and forks on request. `launcher.py SOCKET NAME JSON` is
the command that asks: it lends the fork its standard streams, and the two end together.
"""

import os
import socket
import sys


def ask(address, name, arguments):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        socket.send_fds(link, [f"{name} {arguments}".encode()], [0, 1, 2])
        os.closerange(0, 3)
        os._exit(int(link.recv(1) or 9))


def run(link, programs):
    """In the fork. The command exits with 0 for a return, 1 for an error, and 9 for a kill."""
    import json
    import threading
    import traceback

    request, streams, *_ = socket.recv_fds(link, 65536, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    threading.Thread(target=lambda: link.recv(1) or programs.die(), daemon=True).start()
    name, _, arguments = request.decode().partition(" ")
    try:
        getattr(programs, name)(**json.loads(arguments))
        link.send(b"0")
    except BaseException:
        traceback.print_exc()
        link.send(b"1")
    finally:
        os._exit(0)


def listen(address):
    import gc
    import signal

    from tests.mcp import programs

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        while True:
            with listener.accept()[0] as link:
                if not os.fork():
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    run(link, programs)


if __name__ == "__main__":
    (ask if sys.argv[2:] else listen)(*sys.argv[1:])

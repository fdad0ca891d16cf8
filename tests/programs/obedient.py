"""Runs each line of stdin as Python, and answers with its value.

The argument says what the main thread does meanwhile. Without one, the main thread obeys.
"""

import os
import socket
import sys
import threading
import time


def obey():
    names = {"os": os, "sys": sys, "threading": threading, "time": time}
    for line in sys.stdin:
        *statements, last = eval(line)
        exec("\n".join(statements), names)
        print(repr(eval(last, names)), flush=True)
    os._exit(0)


def busy():
    while True:
        sum(range(1000))


def accept():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.accept()


if len(sys.argv) == 1:
    obey()
worker = threading.Thread(target=obey)
worker.start()
STATES = {"busy": busy, "accept": accept, "sleep": lambda: time.sleep(600), "join": worker.join}
STATES[sys.argv[1]]()
os._exit(3)  # none of them returns unless it is disturbed

"""Prints what a program can see of how it was started, and runs one op."""

import os
import re
import signal
import sys

import opprof


def main():
    with opprof.op("ran"):
        print(sys.path, sys.argv, sys.flags, sep="\n")
        print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
        # The agent keeps one descriptor, far above those that the program gets.
        print(sorted(number for number in map(int, os.listdir("/proc/self/fd")) if number < 100))
        print(os.listdir("/proc/self/task") == [str(os.getpid())])
        with open("/proc/self/status") as status:
            print(
                re.findall(r"Sig(?:Blk|Ign|Cgt):.*", status.read()), signal.getsignal(signal.SIGHUP)
            )
        print(
            sorted(
                name
                for name in os.environ
                if not name.startswith(("OPPROF_", "PYTHONPATH", "CUDA_INJECTION"))
            )
        )
        print([name for name in ("torch", "numpy", "textual", "ctypes") if name in sys.modules])
        print("to stderr", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Starts children in the given way: `children.py WAY COUNT`. Child n makes n calls."""

import multiprocessing
import os
import subprocess
import sys

import opprof


def work(calls):
    for _ in range(calls):
        with opprof.op("child"):
            pass


def run_child(way, calls):
    if way == "subprocess":
        subprocess.run([sys.executable, __file__, "work", str(calls)], check=True)
    elif way == "bare fork":
        if os.fork() == 0:
            work(calls)
            os._exit(0)
        os.wait()
    else:
        child = multiprocessing.get_context(way).Process(target=work, args=(calls,))
        child.start()
        child.join()


if __name__ == "__main__":
    way, count = sys.argv[1], int(sys.argv[2])
    if way == "work":
        work(count)
    else:
        for calls in range(1, count + 1):
            with opprof.op("parent"):  # open across the fork, and still the parent's alone
                run_child(way, calls)

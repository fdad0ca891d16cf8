"""Programs that hang, and programs that only seem to. A comment names each line that tests find."""

import ctypes
import multiprocessing
import os
import queue
import selectors
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def work():
    for _ in range(20):
        np.add(np.ones(8), 1)


def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=function.__name__, daemon=True)
    thread.start()
    return thread


def lock_in_both_orders():
    model, cache, both = threading.Lock(), threading.Lock(), threading.Barrier(2)

    def predict():
        with model:
            both.wait()
            with cache:  # predict waits
                pass

    def evict():
        with cache:
            both.wait()
            with model:  # evict waits
                pass

    return start(predict), start(evict)


def deadlock():
    lock_in_both_orders()[0].join()


def deadlock_in_a_server():
    lock_in_both_orders()
    server()


def lock_held_across_a_fork():
    def log():
        with lock:  # the child waits
            pass

    with (lock := threading.Lock()):
        child = multiprocessing.get_context("fork").Process(target=log)
        child.start()
    child.join()


def producer_died():
    batches = queue.Queue()
    start(work).join()
    batches.get()  # no batch comes


def gil_held():
    ctypes.PyDLL(None).sleep(3600)  # keeps the GIL


def server():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(2) as pool:
        pool.submit(work).result()
        start(queue.Queue().get)
        start(queue.SimpleQueue().get)
        selector = selectors.DefaultSelector()
        selector.register(listener, selectors.EVENT_READ)
        selector.select()


def prompt():
    sys.stdin = open(os.pipe()[0])  # noqa: SIM115
    input()


def sleep():
    time.sleep(3600)


def parked():
    threading.Event().wait()


def consumer():
    queue.SimpleQueue().get()


def consumer_of_a_server():
    start(work).join()
    start(server)
    queue.Queue().get()


def idle_pool():
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.apply(work)
        parked()


def lock_held_by_a_sleeper(lock=None, launch=start):
    lock, is_held = lock or threading.Lock(), multiprocessing.Event()

    def download():
        with lock:
            is_held.set()
            sleep()

    launch(download)
    is_held.wait()
    with lock:
        pass


def lock_held_by_another_process():
    forking = multiprocessing.get_context("fork")
    lock_held_by_a_sleeper(forking.Lock(), lambda run: forking.Process(target=run).start())


def waits_for_a_child():
    os.system("sleep 3600")


def long_op():
    np.convolve(np.ones(10**7), np.ones(10**7))  # one op for hours


def python_loop():
    while True:
        pass


def download():
    """Another thread fetches under a lock, and the main thread waits for the lock."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        while True:
            theirs.send(b"weights")
            time.sleep(0.5)
    lock, is_held = threading.Lock(), threading.Event()

    def fetch():
        with lock:
            is_held.set()
            while ours.recv(64):
                pass

    start(fetch)
    is_held.wait()
    with lock:
        pass


def deadlock_that_ends():
    """A signal's handler releases the lock, and the program goes on."""
    lock = threading.Lock()
    signal.signal(signal.SIGUSR1, lambda *_: lock.release())
    with lock:
        lock.acquire()
    work()
    sys.stdin.read()


def run(case):
    work()
    os.write(1, f"{case} {os.getpid()}\n".encode())
    globals()[case]()


if __name__ == "__main__":
    *others, last = sys.argv[1:]
    for each in others:
        if os.fork() == 0:
            run(each)
    run(last)

"""Runs under every CPython that is sampled. Tests find its lines by their comments."""

import threading
import time


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for _ in range(20000): pass  # noqa: E701  # fmt: skip  # the hot line


class Model:
    def größe(self, seconds):
        spin(seconds)


def through_native_code():
    import ctypes

    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda left, right: spin(0.1) or 0)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def fetch():
    time.sleep(0.2)  # the sleeping line


def rival():
    spin(0.1)


def pool_worker(work):
    work.wait()


def main():
    work = threading.Event()
    threading.Thread(target=pool_worker, args=(work,)).start()
    Model().größe(0.25)
    through_native_code()
    fetch()
    rivals = [threading.Thread(target=rival) for _ in range(2)]
    for thread in rivals:
        thread.start()
    for thread in rivals:
        thread.join()
    work.set()


main()

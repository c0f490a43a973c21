"""As wakes.c."""

import os
import queue
import sys
import threading


def hand_over(wait, wake):
    def announce_and_wait():
        print(os.getpid(), threading.get_native_id(), os.getpid(), flush=True)
        wait()

    waiter = threading.Thread(target=announce_and_wait)
    waiter.start()
    sys.stdin.readline()
    wake()
    waiter.join()
    print("done", flush=True)


items, event, lock = queue.Queue(), threading.Event(), threading.Lock()
hand_over(items.get, lambda: items.put(1))
hand_over(event.wait, event.set)
lock.acquire()
hand_over(lock.acquire, lock.release)
sys.stdin.readline()

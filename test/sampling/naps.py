"""Computes and sleeps by turns, and prints the share of its time on the CPU that the sleeping takes."""

import time


def compute():
    total = 0
    for number in range(6000):
        total += number


def nap():
    time.sleep(0.0002)


def main():
    computing = napping = 0
    while computing < 0.8:
        began = time.thread_time()
        compute()
        between = time.thread_time()
        nap()
        computing += between - began
        napping += time.thread_time() - between
    print(napping / (computing + napping))


main()

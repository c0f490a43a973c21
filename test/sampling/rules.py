"""Makes functions and lets them go, so that other functions, and data, take their memory."""

import sys
import time
import types

NAME_FIELDS = ["co_name", "co_qualname"] if sys.version_info >= (3, 11) else ["co_name"]  # noqa: UP036


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(2000))


def between(seconds):
    spin(seconds)


def slow():
    between(0.1)


def quick():
    for _ in range(400):
        pass


def run_as(name, template):
    types.FunctionType(template.__code__.replace(**dict.fromkeys(NAME_FIELDS, name)), globals())()


def churn():
    until, count = time.thread_time() + 0.6, 0
    while time.thread_time() < until:
        count += 1
        run_as(f"quick_{count:014}", quick)
        records = [f"private{number:013}" for number in range(40)]  # as long as the name
        sum(range(1500))
        del records


for number in range(4):
    run_as(f"slow_{number}", slow)
churn()

"""Measures a slowdown of a percent on a machine whose speed drifts by thirty.

Each way of running a job stays alive and does a short turn of work when it is asked, so all see the same drift.
"""

import ctypes
import fcntl
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import mean, median, quantiles

WARM_TURNS = 3


def seconds_of_turn(copies, request):
    """A job answers each request with a line that has the seconds that it took. All copies work at once."""
    for job in copies:
        print(request, file=job.stdin, flush=True)
    answers = []
    for job in copies:
        found = (re.match(r"(?:Loop time of )?(\d+\.\d+)(?: on|$)", line) for line in job.stdout)
        answers.append(float(next(filter(None, found))[1]))
    return mean(answers)


def slowdowns(ways, command, *, rounds, turns, environment, request="", copies=1):
    """`ways` maps names to what goes before the command. Gives each one's median ratio to the job alone, less one.

    "alone again" is a second bare job, and so shows the error."""
    ways = {"alone": [], **ways, "alone again": []}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    ratios, order = defaultdict(list), Random(1)
    for _ in range(rounds):  # processes differ too, by where their pages lie
        with ExitStack() as stack:
            jobs = {
                way: [
                    stack.enter_context(subprocess.Popen([*prefix, *command], env=environment, text=True, **pipes))
                    for _ in range(copies)
                ]
                for way, prefix in ways.items()
            }
            for turn in range(WARM_TURNS + turns):
                seconds = {way: seconds_of_turn(jobs[way], request) for way in order.sample(list(ways), len(ways))}
                for way in list(ways)[1:] * (turn >= WARM_TURNS):
                    ratios[way].append(seconds[way] / seconds["alone"])
            for job in (job for way in jobs.values() for job in way):
                job.communicate()
    return {way: median(each) - 1 for way, each in ratios.items()}


def perf_events_of(pid):
    """Copies of a descendant's descriptors."""
    handle, pidfd_getfd = os.pidfd_open(pid), 438
    links = [link for link in Path(f"/proc/{pid}/fd").iterdir() if "perf_event" in os.path.realpath(link)]
    events = [ctypes.CDLL(None).syscall(pidfd_getfd, handle, int(link.name), 0) for link in links]
    os.close(handle)
    assert events and min(events) >= 0, "the profiler's perf events cannot be reached"
    return events


def switched(prefix, command, *, seconds, environment, request=""):
    """Gives a sampler's slowdown and its standard error, from one job under which it is switched on and off.

    Two processes differ by a percent or two for where their pages lie, and this has no such error. It leaves out what
    stays inside the job, such as zones."""
    enable, disable, ratios = 0x2400, 0x2401, []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*prefix, *command], env=environment, text=True, **pipes) as job:
        for _ in range(5 * WARM_TURNS):
            seconds_of_turn([job], request)
        found = subprocess.run(["pgrep", "-P", str(job.pid), "-x", "zprof-sampler"], capture_output=True).stdout
        sampler = int(found or job.pid)
        events = perf_events_of(sampler)

        def turn(is_on):
            for event in events:
                fcntl.ioctl(event, enable if is_on else disable)
            os.kill(sampler, signal.SIGCONT if is_on else signal.SIGSTOP)
            time.sleep(0.01)
            return seconds_of_turn([job], request)

        end = time.monotonic() + seconds
        while time.monotonic() < end:
            on, off, off_again, on_again = turn(True), turn(False), turn(False), turn(True)
            ratios += [on / off, on_again / off_again]
        for event in events:
            os.close(event)
        job.communicate()
    low, middle, high = quantiles(ratios)
    return middle - 1, 0.93 * (high - low) / len(ratios) ** 0.5

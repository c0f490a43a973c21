"""Measures a slowdown of a percent on a machine whose speed drifts by thirty.

Each way of running a job stays alive and does a short turn of work when it is asked, so all see the same drift.
"""

import re
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from random import Random
from statistics import mean, median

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

"""Prints what a section and nvtx.annotate cost, in the environment that it is run in. Not a test: it times."""

import threading
import timeit

import nvtx
import zprof

CALLS, ROUNDS = 2000, 150

profiler = zprof.Profiler(zprof.ProfilerCfg(warmup_steps=0), "cpu")
off = zprof.Profiler(None)
lock = threading.Lock()
FORMS = {
    "with a lock": "with lock: pass",
    'with zprof.zone("x")': 'with zprof.zone("x"): pass',
    'with profiler.section("x")': 'with profiler.section("x"): pass',
    'with nvtx.annotate("x")': 'with nvtx.annotate("x"): pass',
    '@profiler.section("x")': "in_section()",
    '@nvtx.annotate("x")': "annotated()",
    "a section of Profiler(None)": 'with off.section("x"): pass',
}


@profiler.section("x")
def in_section():
    pass


@nvtx.annotate("x")
def annotated():
    pass


# The forms take turns, so that a noisy moment falls on all alike; the best round counts.
timers = {label: timeit.Timer(statement, globals=globals()) for label, statement in FORMS.items()}
with profiler.section("root", is_root=True):
    rounds = [{label: timer.timeit(CALLS) for label, timer in timers.items()} for _ in range(ROUNDS)]
for label in FORMS:
    print(f"{min(times[label] for times in rounds) / CALLS * 1e9:6.0f} ns  {label}")

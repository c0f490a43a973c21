"""Causes and their savings: against a simulation that halves each function, and on real threads and processes."""

import json
import random
import subprocess
import sys

import pytest
from analysis.actors import (
    BLOCKS,
    ENDS,
    HAS_WAKER,
    IS_DOUBTFUL,
    IS_GUESS,
    IS_LOCK,
    QUEUED,
    RESUMES,
    STARTS,
    TIMED_OUT,
    Program,
    Run,
)
from harness import BUILD
from sampling.sampled import WITHOUT_PERF, need_perf, profile

PROGRAMS = 60


def report_on_turns(sandbox, lines):
    (sandbox.directory / "in").write_text("\n".join(line for _, line in sorted(lines, key=lambda pair: pair[0])))
    return json.loads(sandbox.run(BUILD / "traces/tiny_reader", "in", LD_PRELOAD=None).stdout)


def judge(sandbox, seed):
    """Whether the first cause is the best one to halve, and whether all savings are right to 5% of the run."""
    program = Program(random.Random(seed))
    run = Run(program)
    real = {name: 1 - Run(program, name).length_ms / run.length_ms for name in program.functions}
    (sandbox.directory / "in").write_text(run.text())
    causes = json.loads(sandbox.run(BUILD / "traces/tiny_reader", "in", LD_PRELOAD=None).stdout)["causes"]
    predicted = {cause["name"]: cause["saving_ns"] / 1e6 / run.length_ms for cause in causes}
    is_named = real.get(next(iter(predicted), None), 0) >= max(real.values()) - 0.03
    return is_named, all(abs(predicted.get(name, 0) - real.get(name, 0)) <= 0.05 for name in [*real, "monitor"])


def test_random_programs(sandbox):
    named, predicted = zip(*(judge(sandbox, seed) for seed in range(PROGRAMS)), strict=True)
    assert sum(named) >= 0.98 * PROGRAMS, [seed for seed, is_right in enumerate(named) if not is_right]
    assert sum(predicted) >= 0.98 * PROGRAMS, [seed for seed, is_right in enumerate(predicted) if not is_right]


@pytest.mark.parametrize(("worker_ms", "cause"), [(395, "work"), (392, "work"), (401, "work"), (200, "poll")])
def test_a_polling_loop_follows_a_thread_that_ends_around_its_last_sleep(sandbox, worker_ms, cause):
    """The loop sleeps until 400 ms, and now and then waits 3 ms for a core."""
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} main") for tid in (1, 2)]
    lines += [(ms, f"{100 + ms} 2 main;work") for ms in range(1, worker_ms + 1)]
    for ms in range(0, 400, 10):
        late_ms = 3 * (ms % 60 == 30)
        lines += [(ms + late_ms, f"turn {QUEUED} 0 {late_ms} {100 + ms + late_ms} 1 main")] * bool(late_ms)
        lines += [(ms + late_ms, f"turn {BLOCKS} 0 0 {100 + ms + late_ms} 1 main;poll;sleep")]
        lines += [(ms + 10, f"turn {RESUMES} 0 {TIMED_OUT} {110 + ms} 1 main")]
    lines += [(ms, f"turn {ENDS} 0 0 {100 + ms} {tid} main") for tid, ms in [(2, worker_ms), (1, 403)]]
    first = report_on_turns(sandbox, lines)["causes"][0]
    assert first["name"] == cause and first["saving_ns"] > 0.17e9


def idle_crew(dice):
    """Thread 2 works for two seconds, as a runtime's does, and thread 1 joins it. Around it are helpers that wake by
    their own clocks, and that stir each other as it ends."""
    lines, helpers = [], range(3, dice.randint(5, 12))

    def turn(ms, kind, tid, other=0, flags=0, stack="main"):
        lines.append((ms, f"turn {kind} {other} {flags} {100 + ms} {tid} {stack}"))

    def wait(ms, tid):
        turn(ms, BLOCKS, tid, 0, HAS_WAKER, f"serve;wait{dice.randint(1, 2)}")

    turn(0, STARTS, 1)
    turn(0, STARTS, 2, 1)
    turn(0, BLOCKS, 1, 2, HAS_WAKER, "main;join")
    for tid in helpers:
        turn(1, STARTS, tid, 2)
        wait(2, tid)
        tick_ms = dice.choice([250, 333, 999, 5000])
        for ms in range(tick_ms, 2000, tick_ms):
            turn(ms, RESUMES, tid, 0, dice.choice([TIMED_OUT, TIMED_OUT, 0]))
            wait(ms, tid)
    lines += [(ms, f"{100 + ms} 2 main;work") for ms in range(2, 2000)]
    waker, left = 2, list(helpers)
    for ms in range(2000, 2012):
        tid = dice.choice([tid for tid in [*left, 2] if tid != waker] or [2])
        if tid == 2 and waker != 2:
            wait(ms - 1, 2)
        if tid != waker:
            turn(ms, RESUMES, tid, waker, dice.choice([0, IS_GUESS, IS_GUESS | IS_DOUBTFUL]))
        if waker != 2 and dice.random() < 0.5:
            turn(ms, ENDS, waker)
            left.remove(waker)
        elif waker != 2:
            wait(ms, waker)
        waker = tid
    turn(2012, ENDS, 2)
    turn(2012, RESUMES, 1, 2)
    turn(2013, ENDS, 1)
    return "\n".join(line for _, line in sorted(lines, key=lambda pair: pair[0]))


def test_idle_helpers_that_stir_at_the_end_do_not_hide_the_cause(sandbox):
    for seed in range(100):
        (sandbox.directory / "in").write_text(idle_crew(random.Random(seed)))
        first = json.loads(sandbox.run(BUILD / "traces/tiny_reader", "in", LD_PRELOAD=None).stdout)["causes"][0]
        assert first["name"] == "work" and first["saving_ns"] > 0.95e9, seed


def test_a_brief_wait_like_those_of_the_start_does_not_tie_a_sleeper_to_its_worker(sandbox):
    lines = [(0, f"turn {STARTS} 0 0 100 1 main"), (0, f"turn {STARTS} 1 0 100 2 main")]
    for begin_ms, end_ms, flags in (1, 2, 0), (3, 4, 0), (5, 6, 0), (1000, 1000, IS_LOCK):
        lines += [(begin_ms, f"turn {BLOCKS} 0 {HAS_WAKER | flags} {100 + begin_ms} 1 main;start")]
        lines += [(end_ms, f"turn {RESUMES} 2 {IS_GUESS} {100 + end_ms} 1 main")]
    lines += [(7, f"turn {BLOCKS} 0 0 107 1 main;rest;sleep"), (999, f"turn {RESUMES} 0 {TIMED_OUT} 1099 1 main")]
    lines += [(ms, f"{100 + ms} 2 main;work") for ms in range(1, 1002)]
    lines += [(1002, f"turn {ENDS} 0 0 1102 {tid} main") for tid in (1, 2)]
    causes = report_on_turns(sandbox, lines)["causes"]
    assert causes[0]["name"] == "rest" and causes[0]["saving_ns"] > 0.45e9


def test_a_join_that_a_kill_cuts_short_has_the_workers_cause(sandbox):
    lines = [f"turn {STARTS} 0 0 100 1 main", f"turn {STARTS} 1 0 100 2 main"]
    lines += [f"turn {BLOCKS} 2 {HAS_WAKER} 101 1 main;join", *(f"{100 + ms} 2 main;work" for ms in range(2, 1000))]
    lines += [f"turn {RESUMES} 0 0 1100 1 main", *(f"turn {ENDS} 0 0 1101 {tid} main" for tid in (1, 2))]
    (sandbox.directory / "in").write_text("\n".join(lines))
    first = json.loads(sandbox.run(BUILD / "traces/tiny_reader", "in", LD_PRELOAD=None).stdout)["causes"][0]
    assert first["name"] == "work" and first["saving_ns"] > 0.45e9


@pytest.mark.parametrize(("overlap_ms", "is_uneven"), [(0, False), (3, True)])
def test_threads_that_hand_a_function_over_do_not_share_it(sandbox, overlap_ms, is_uneven):
    """Each works for 10 ms and then wakes the other, and may run on for a moment before it blocks."""
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} main") for tid in (1, 2)]
    lines += [(0, f"turn {BLOCKS} 0 {HAS_WAKER} 100 2 main;take")]
    for ms in range(0, 1000, 10):
        tid, other = (2, 1) if ms % 20 else (1, 2)
        lines += [(at, f"{100 + at} {tid} main;update") for at in range(ms + 1, ms + 11 + overlap_ms)]
        lines += [(ms + 10.5, f"turn {RESUMES} {tid} 0 {110 + ms} {other} main")]
        blocks_ms = ms + 11 + overlap_ms
        lines += [(blocks_ms + 0.5, f"turn {BLOCKS} 0 {HAS_WAKER} {100 + blocks_ms} {tid} main;take")]
    assert ("imbalance" in [each["kind"] for each in report_on_turns(sandbox, lines)["findings"]]) == is_uneven


def test_work_before_a_lock_that_a_worker_holds_in_every_round_saves_nothing(sandbox):
    """Thread 1 sets thread 2 to work, which takes the lock for 8 ms. It prepares for 3 ms, and then needs the lock."""
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} main") for tid in (1, 2)]
    for ms in range(0, 1000, 10):
        lines += [
            (ms, f"turn {BLOCKS} 0 {HAS_WAKER} {100 + ms} 2 serve"),
            (ms + 0.1, f"turn {RESUMES} 1 0 {100 + ms} 2 serve"),
        ]
        lines += [(at, f"{100 + at} 2 serve;update") for at in range(ms + 1, ms + 9)]
        lines += [(at, f"{100 + at} 1 main;prepare") for at in range(ms + 1, ms + 4)]
        lines += [(ms + 3.1, f"turn {BLOCKS} 0 {HAS_WAKER | IS_LOCK} {103 + ms} 1 main")]
        lines += [(ms + 8.1, f"turn {RESUMES} 2 0 {108 + ms} 1 main")]
        lines += [(at - 0.1, f"{100 + at} 1 main;read") for at in (ms + 9, ms + 10)]
    shares = {cause["name"]: cause["saving_share"] for cause in report_on_turns(sandbox, lines)["causes"]}
    assert shares["update"] > 0.37 and shares.get("prepare", 0) < 0.02, shares


def test_a_workers_timed_wait_that_runs_out_is_part_of_its_job(sandbox):
    """Each 10 ms of `produce` starts 8 ms of `nap`, which is then the next limit."""
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} main") for tid in (1, 2)]
    lines += [(ms, f"{100 + ms} 1 main;produce") for ms in range(1, 1001)]
    lines += [(0, f"turn {BLOCKS} 0 {HAS_WAKER} 100 2 serve")]
    for ms in range(10, 1000, 10):
        lines += [(ms + 0.1, f"turn {RESUMES} 1 0 {100 + ms} 2 serve")]
        lines += [(ms + 0.2, f"turn {BLOCKS} 0 {HAS_WAKER} {100 + ms} 2 serve;nap")]
        lines += [(ms + 8.1, f"turn {RESUMES} 0 {TIMED_OUT} {108 + ms} 2 serve")]
        lines += [(ms + 8.2, f"turn {BLOCKS} 0 {HAS_WAKER} {108 + ms} 2 serve")]
    first = report_on_turns(sandbox, lines)["causes"][0]
    assert (first["name"], first["saving_share"]) == ("produce", pytest.approx(0.2, abs=0.03))


def test_a_runtimes_helper_does_not_tie_its_callers_to_each_other(sandbox):
    """A bystander and the main thread each wake it now and then, as they would a JIT's compiler."""
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} java.Thread.run") for tid in (1, 2, 3)]
    lines += [(0, f"turn {BLOCKS} 0 {HAS_WAKER} 100 3 java.Thread.run;java.Object.wait")]
    lines += [
        (ms, f"{100 + ms} {tid} main;{name}") for ms in range(1, 1000) for tid, name in [(1, "work"), (2, "aside")]
    ]
    for ms in range(50, 1000, 50):
        lines += [(ms + 0.1, f"turn {RESUMES} {1 + ms // 50 % 2} 0 {100 + ms} 3 java.Thread.run")]
        lines += [(ms + 1.1, f"turn {BLOCKS} 0 {HAS_WAKER} {101 + ms} 3 java.Thread.run;java.Object.wait")]
    first = report_on_turns(sandbox, lines)["causes"][0]
    assert first["name"] == "work" and first["saving_ns"] > 0.48e9


@pytest.mark.parametrize("first", [1, 2])
def test_a_preempted_goroutine_keeps_its_past_whichever_thread_shows_the_swap_first(sandbox, first):
    """The main goroutine has just slept when its thread and the bystander's change jobs."""
    main, server, aside = (f"runtime.goexit;{name}" for name in ("runtime.main;main.run", "main.serve", "main.aside"))
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} runtime.goexit") for tid in (1, 2)]
    lines += [(ms, f"{100 + ms} 1 {main}") for ms in range(1, 500)]
    lines += [(500, f"turn {BLOCKS} 0 0 600 1 {main};sleep"), (510, f"turn {RESUMES} 0 {TIMED_OUT} 610 1 {main}")]
    lines += [(ms, f"{100 + ms} 2 {aside}") for ms in range(1, 511)]
    lines += [(ms, f"{100 + ms} 1 {aside}") for ms in range(511 + (first != 1), 1000)]
    lines += [(ms, f"{100 + ms} 2 {server if ms < 900 else main}") for ms in range(511 + (first != 2), 1000)]
    lines += [(1000, f"turn {ENDS} 0 0 1100 {tid} runtime.goexit") for tid in (1, 2)]
    savings = {cause["name"]: cause["saving_ns"] / 1e9 for cause in report_on_turns(sandbox, lines)["causes"]}
    assert savings["main.run"] > 0.28 and savings.get("main.aside", 0) < 0.02, savings


def test_a_goroutine_that_has_only_just_begun_may_be_preempted_too(sandbox):
    """It inherits the time slice of the one that woke it. It goes to the bystander's thread, and soon ends there."""
    main, server, aside = (f"runtime.goexit;{name}" for name in ("runtime.main;main.run", "main.serve", "main.aside"))
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} runtime.goexit") for tid in (1, 2)]
    lines += [(ms, f"{100 + ms} 1 {server if ms < 498 else main}") for ms in range(1, 501)]
    lines += [(ms, f"{100 + ms} 2 {aside if ms < 501 else main}") for ms in range(1, 1000)]
    lines += [(ms, f"{100 + ms} 1 {aside}") for ms in range(508, 1000)]
    lines += [(1000, f"turn {ENDS} 0 0 1100 {tid} runtime.goexit") for tid in (1, 2)]
    savings = {cause["name"]: cause["saving_ns"] / 1e9 for cause in report_on_turns(sandbox, lines)["causes"]}
    assert savings["main.serve"] > 0.24 and savings.get("main.aside", 0) < 0.02, savings


def test_a_chain_has_the_line_that_waits_for_this_cause(sandbox):
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} main") for tid in (1, 2)]
    lines += [(0, f"turn {BLOCKS} 0 {HAS_WAKER} 100 2 serve")]
    for begin in range(1, 1000, 32):
        for ms, length, name, line in (begin, 20, "shade", 56), (begin + 21, 10, "denoise", 57):
            lines += [(ms, f"turn {RESUMES} 1 0 {100 + ms} 2 serve")]
            lines += [(ms, f"turn {BLOCKS} 0 {HAS_WAKER} {100 + ms} 1 main:{line};java.Object.wait")]
            lines += [(at, f"{100 + at} 2 serve;{name}") for at in range(ms + 1, ms + length + 1)]
            lines += [(ms + length + 0.5, f"turn {RESUMES} 2 0 {100 + ms + length} 1 main")]
            lines += [(ms + length + 0.6, f"turn {BLOCKS} 0 {HAS_WAKER} {100 + ms + length} 2 serve")]
    causes = report_on_turns(sandbox, lines)["causes"]
    assert [(cause["name"], cause["through"][0]["line"]) for cause in causes[:2]] == [("shade", 56), ("denoise", 57)]


@pytest.mark.parametrize(("rival", "is_told"), [(0, True), (2, False)])
def test_the_opening_tells_of_other_programs_that_had_the_cores(sandbox, rival, is_told):
    lines = [(0, f"turn {STARTS} 1 0 100 {tid} main") for tid in (1, 2)]
    for ms in range(0, 1000, 10):
        lines += [(ms + 3, f"turn {QUEUED} {rival} 3 {103 + ms} 1 main")]
        lines += [(at, f"{100 + at} 1 main;work") for at in range(ms + 4, ms + 11)]
    assert ("Other programs had the cores" in report_on_turns(sandbox, lines)["summary"]["verdict"]) == is_told


# These sleep, so that a busy machine hardly changes the truth.
PRELUDE = """
import asyncio, multiprocessing, queue, socket, subprocess, threading, time
def produce():
    time.sleep(0.01)
def consume():
    time.sleep(0.04)
def consumer(take, give):
    for _ in range(20):
        take(); consume(); give()
def feed(kind, ask, take, reply, await_reply):
    kind(target=consumer, args=(take, reply)).start()
    for _ in range(20):
        ask(); produce(); await_reply()
"""
WAYS = {
    "queues": "a, b = queue.Queue(), queue.Queue()\n"
    "feed(threading.Thread, lambda: a.put(0), a.get, lambda: b.put(0), b.get)",
    "simple queues": "a, b = queue.SimpleQueue(), queue.SimpleQueue()\n"
    "feed(threading.Thread, lambda: a.put(0), a.get, lambda: b.put(0), b.get)",
    "a socket": "a, b = socket.socketpair()\n"
    "feed(multiprocessing.Process, lambda: a.send(b'x'), lambda: b.recv(1), lambda: b.send(b'x'), lambda: a.recv(1))",
    "shared semaphores": "a, b = multiprocessing.Semaphore(0), multiprocessing.Semaphore(0)\n"
    "feed(multiprocessing.Process, a.release, a.acquire, b.release, b.acquire)",
}


def report_on(sandbox, ending, **options):
    (sandbox.directory / "program.py").write_text(PRELUDE + ending)
    return profile(sandbox, sys.executable, "-S", "program.py", **options)


@pytest.mark.parametrize("way", WAYS)
def test_the_cause_is_found_behind_a_wait(sandbox, way):
    need_perf()
    report = report_on(sandbox, WAYS[way])
    first, *others = report["causes"]
    assert (first["name"], first["how"], first["line"]) == ("consume", "sleeping", 6)
    assert first["saving_ns"] == pytest.approx(0.4e9, rel=0.25) and len(first["through"]) == 1
    assert all(cause["saving_ns"] < 0.05e9 for cause in others if cause["name"] == "produce")
    assert "1) consume at program.py:6: making it twice as fast saves" in report.stderr


def test_polls_alone_find_it_too(sandbox):
    first = report_on(sandbox, WAYS["queues"], within=WITHOUT_PERF, flags=[])["causes"][0]
    assert first["name"] == "consume" and first["through"][0]["is_guess"]


@pytest.mark.parametrize("seconds", [0.05, 0.3], ids=["without a recording", "with one"])
def test_each_run_of_a_command_adds_to_its_saving(sandbox, seconds):
    need_perf()
    report = report_on(sandbox, f"def pack():\n    subprocess.run(['sleep', '{seconds}'])\nfor _ in range(5): pack()")
    first = report["causes"][0]
    assert (first["name"], first["kind"], first["through"][0]["name"]) == ("sleep", "command", "pack")
    assert "1) the command sleep, for pack at program.py:" in report.stderr
    assert first["saving_ns"] == pytest.approx(2.5e9 * seconds, rel=0.3)
    assert {row["name"]: row["runs"] for row in report["commands"]}["sleep"] == 5


@pytest.mark.parametrize("seconds", [0.02, 0.3], ids=["without a recording", "with one"])
def test_a_process_that_becomes_another_program_is_a_run_of_each(sandbox, seconds):
    need_perf()
    report = report_on(sandbox, f"for _ in range(3): subprocess.run(['env', 'nice', 'sleep', '{seconds}'])")
    runs = {row["name"]: row["runs"] for row in report["commands"]}
    assert (runs["env"], runs["nice"], runs["sleep"]) == (3, 3, 3)


def test_workers_that_start_anew_keep_what_was_saved_before(sandbox):
    need_perf()
    ending = "import gc\ndef work():\n    gc.collect(); time.sleep(0.25)\n"
    ending += "for _ in range(4):\n    worker = multiprocessing.Process(target=work)\n    worker.start(); worker.join()"
    first = report_on(sandbox, ending)["causes"][0]
    assert first["name"] == "work" and first["saving_ns"] == pytest.approx(0.5e9, rel=0.2)


@pytest.mark.parametrize(
    ("loop", "cause"), [("while worker.is_alive()", "consume"), ("for _ in range(150)", "produce")]
)
def test_a_loop_of_sleeps_awaits_a_thread_only_if_it_ends_with_it(sandbox, loop, cause):
    need_perf()
    ending = f"worker = threading.Thread(target=consumer, args=(int, int))\nworker.start()\n{loop}: produce()"
    assert [each["name"] for each in report_on(sandbox, ending)["causes"] if each["saving_share"] > 0.1] == [cause]


def test_short_calls_that_block_an_event_loop_add_up(sandbox):
    need_perf()
    ending = "async def handle():\n    await asyncio.sleep(0)\n    produce()\n"
    ending += "async def main():\n    await asyncio.gather(*(handle() for _ in range(80)))\nasyncio.run(main())"
    (finding,) = [each for each in report_on(sandbox, ending)["findings"] if each["kind"] == "blocked_event_loop"]
    assert finding["place"] == "produce" and finding["saving_ns"] > 0.4e9


def test_work_outside_a_lock_that_all_queue_for_saves_nothing(sandbox):
    need_perf()
    ending = "lock = threading.Lock()\ndef think():\n    time.sleep(0.015)\n"
    ending += "def clerk():\n    for _ in range(25):\n        think()\n        with lock: produce()\n"
    ending += "for _ in range(4): threading.Thread(target=clerk).start()"
    savings = {cause["name"]: cause["saving_share"] for cause in report_on(sandbox, ending)["causes"]}
    assert savings["produce"] > 0.35 and savings.get("think", 0) < 0.08


def test_what_a_handler_awaits_is_a_cause_though_its_server_listens(sandbox):
    need_perf()
    ending = """
async def look_up():
    await asyncio.sleep(0.04)
async def handle(reader, writer):
    while await reader.read(1):
        await look_up(); writer.write(b"x")
async def serve():
    await (await asyncio.start_server(handle, sock=listener)).serve_forever()
listener = socket.create_server(("127.0.0.1", 0))
multiprocessing.Process(target=lambda: asyncio.run(serve()), daemon=True).start()
client = socket.create_connection(listener.getsockname())
for _ in range(20):
    client.send(b"x"); client.recv(1)
"""
    first = report_on(sandbox, ending)["causes"][0]
    assert first["name"] == "look_up" and first["saving_ns"] == pytest.approx(0.4e9, rel=0.25)


def test_a_function_that_ends_with_a_jump_is_still_the_cause(sandbox):
    need_perf()
    source = "#include <unistd.h>\n__attribute__((noinline)) void upload(void) { usleep(20000); }\n"
    source += "int main(void) { for (int i = 0; i < 20; i++) upload(); }"
    subprocess.run(["cc", "-O2", "-xc", "-", "-o", sandbox.directory / "app"], input=source.encode(), check=True)
    first = profile(sandbox, "./app")["causes"][0]
    assert (first["name"], first["caller"]) == ("upload", "main")

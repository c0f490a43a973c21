"""Each planted fault is the first finding, and fixing it saves what that said."""

import pytest
from analysis.machine import NCCL, Machine, all_reduce, finding, kinds, report
from double.harness import double_variables
from harness import BUILD
from pytest import approx
from report.support import report_of

FRAMES = 16


def gpu_idle(machine, is_fixed, _):
    machine.work("game logic", 0 if is_fixed else 6000)
    machine.kernel("solve", 3000)
    machine.sync()


def input_starved(machine, is_fixed, _):
    with machine.zone("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
        machine.work("decode", 0 if is_fixed else 8000)
    machine.kernel("solve", 3000)


def sync_every_frame(machine, is_fixed, _):
    for _ in range(4):
        machine.work("prepare", 1000)
        machine.kernel("layer", 1500)
        if not is_fixed:
            machine.sync_stream()


def launch_bound(machine, is_fixed, _):
    for _ in range(1 if is_fixed else 100):
        machine.work("dispatch", 30)
        machine.kernel("small", 500 if is_fixed else 5)


def tiny_copies(machine, is_fixed, _):
    for _ in range(1 if is_fixed else 200):
        machine.copy(12800 if is_fixed else 64, 10)
    machine.kernel("solve", 2000)


def pageable_copies(machine, is_fixed, _):
    if is_fixed:
        machine.copy(64 << 20, 4000)
    else:
        machine.blocking_copy(64 << 20, 4000)
    machine.kernel("solve", 1000)
    machine.work("prepare", 4000)


def allocation_every_frame(machine, is_fixed, _):
    machine.kernel("solve", 5000)
    if not is_fixed:
        machine.call("cudaFree", 100, until=machine.done())
        machine.call("cudaMalloc", 200)
    machine.work("prepare", 3000)


def exposed_communication(machine, is_fixed, _):
    machine.kernel("solve", 5000)
    machine.wait(20 if is_fixed else 7, machine.record())
    machine.kernel(NCCL, 3000, 20 if is_fixed else 7)


def outlier_frames(machine, is_fixed, number):
    machine.work("save", 30000 if number % 8 == 5 and not is_fixed else 0)
    machine.kernel("solve", 4000)
    machine.sync()


def input_in_bursts(machine, is_fixed, number):
    machine.work("DataLoader", 30000 if number % 3 == 2 and not is_fixed else 0)
    machine.kernel("solve", 4000)
    machine.sync()


def run(fault, is_fixed):
    machine = Machine()
    for number in machine.frames(FRAMES):
        fault(machine, is_fixed, number)
    return machine


@pytest.mark.parametrize(
    ("fault", "bound_by", "place"),
    [
        (gpu_idle, "cpu", "game logic"),
        (input_starved, "waiting", "decode"),
        (sync_every_frame, "gpu", "cudaStreamSynchronize"),
        (launch_bound, "launches", "dispatch"),
        (tiny_copies, "gpu", "step"),
        (pageable_copies, "cpu", "step"),
        (allocation_every_frame, "gpu", "cudaFree"),
        (exposed_communication, "gpu", "nccl"),
        (outlier_frames, "gpu", "save"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_is_the_first_finding_with_its_true_saving(sandbox, fault, bound_by, place):
    faulty, fixed = run(fault, False), run(fault, True)
    document = report(sandbox, faulty)
    first = document["findings"][0]
    assert (first["kind"], first["phase"]) == (fault.__name__, "steady") and place in first["place"]
    assert first["saving_ns"] / 1000 == approx(faulty.done() - fixed.done(), abs=0.03 * faulty.done())
    assert document["summary"]["bound_by"] == bound_by
    savings = [each["saving_ns"] for each in document["findings"]]
    assert savings == sorted(savings, reverse=True)
    assert report(sandbox, fixed)["findings"] == []


def test_one_stall_is_told_once(sandbox):
    document = report(sandbox, run(input_starved, False))
    assert kinds(document) == ["input_starved"] and finding(document, "gpu_idle")["part_of"] == "input_starved"


def test_copies_that_the_gpu_hides_are_no_finding(sandbox):
    machine = Machine()
    for _ in machine.frames(5):
        machine.kernel("conv", 20000)
        for _ in range(150):
            machine.copy(1024, 1, stream=20)
        machine.sync()
    assert report(sandbox, machine)["findings"] == []


@pytest.mark.parametrize("flags", [("--root", "step"), ()])
def test_start_up_is_told_from_the_steady_state(sandbox, flags):
    machine = Machine()
    for number in machine.frames(30):
        if number < 2:
            machine.call("cudaMalloc", 300_000)
            machine.work("compile", 200_000)
        machine.kernel("second" if number else "first", 5000)
        machine.sync()
    document = report(sandbox, machine, flags=flags)
    (only,) = document["findings"]
    assert (only["kind"], only["phase"], only["frame_saving_ns"]) == ("slow_allocation", "startup", None)
    assert only["saving_ns"] == approx(600e6, rel=0.01) and "cudaMalloc" in only["message"]
    summary = document["summary"]
    assert (summary["bound_by"], summary["startup_frames"]) == ("gpu", 2 if flags else 0)
    assert summary["startup_ns"] == approx(1.01e9, rel=0.01)


def job(ranks, late, meet):
    machines = [Machine(rank) for rank in range(ranks)]
    for _ in zip(*(machine.frames(FRAMES) for machine in machines), strict=True):
        for machine in machines:
            machine.work("augment", 5000 if machine.rank == late else 1000)
            machine.kernel("solve", 3000)
        meet(machines)
    return machines


def meet_on_gpu(machines):
    all_reduce(machines, 100)
    for machine in machines:
        machine.sync()


def meet_on_host(machines):
    for machine in machines:
        machine.sync()
    last = max(machine.now for machine in machines)
    for machine in machines:
        machine.work("gloo:all_reduce", last - machine.now + 100)


@pytest.mark.parametrize(("ranks", "late", "meet"), [(2, 0, meet_on_gpu), (4, 2, meet_on_gpu), (2, 1, meet_on_host)])
def test_the_rank_that_comes_last_is_blamed(sandbox, ranks, late, meet):
    document = report(sandbox, *job(ranks, late, meet))
    straggler, first = document["straggler"], document["findings"][0]
    assert (straggler["rank"], straggler["by"], straggler["zone"]) == (late, "collective", ["step", "augment"])
    assert first["kind"] == "late_rank" and first["frame_saving_ns"] == approx(4e6, rel=0.01)
    even = report(sandbox, *job(ranks, None, meet))
    assert even["straggler"] is None and even["ranks_are_even"] and "late_rank" not in kinds(even)


def job_of_kernels(slow_rank, factors, skew=0, blocks=1000):
    machines = [Machine(rank, factors if rank == slow_rank else ()) for rank in range(3)]
    for _ in zip(*(machine.frames(FRAMES) for machine in machines), strict=True):
        for machine in machines:
            machine.kernel("solve", 3000)
            machine.kernel("lookup", 2000, grid=[blocks if machine.rank == slow_rank else 1000, 1, 1])
        meet_on_gpu(machines)
    for machine in machines:
        for event in machine.trace.events:
            event["ts"] += skew * machine.rank
    return machines


@pytest.mark.parametrize(
    ("factors", "blocks", "title", "saving_ms"),
    [
        ({"solve": 1.4, "lookup": 1.3}, 1000, "Slow GPU", 1.8),
        ({"solve": 1.4, "lookup": 1.3}, 1300, "Uneven data", 1.2),
        ({"lookup": 2.5}, 1000, "Uneven data", 2),
    ],
)
def test_a_rank_that_is_late_from_its_kernels_is_told_why(sandbox, factors, blocks, title, saving_ms):
    """Of data that is shared out among the three, each takes on a third."""
    document = report(sandbox, *job_of_kernels(1, factors, blocks=blocks))
    straggler, first = document["straggler"], document["findings"][0]
    assert (straggler["rank"], straggler["by"], straggler["kernel"]) == (1, "kernel", next(iter(factors)))
    assert (first["kind"], first["title"]) == ("late_rank", title)
    assert first["frame_saving_ns"] == approx(saving_ms * 1e6, rel=0.01)


@pytest.mark.parametrize(("factors", "named"), [({"solve": 1.4, "lookup": 1.3}, 2), ({"lookup": 3}, None), ({}, None)])
def test_a_slow_gpu_is_found_though_the_hosts_clocks_differ(sandbox, factors, named):
    """With no waits to go by, a few slow kernels may only be that rank's job."""
    document = report(sandbox, *job_of_kernels(2, factors, skew=500_000))
    assert (document["straggler"] or {}).get("rank") == named
    late = [(each["saving_ns"], each["time_ns"]) for each in document["findings"] if each["kind"] == "late_rank"]
    assert late == ([(None, approx(FRAMES * 1.8e6, rel=0.01))] if named else [])


def test_a_late_ranks_host_is_blamed_and_not_the_sync_that_exposes_it(sandbox):
    machines = [Machine(rank) for rank in range(3)]
    for _ in zip(*(machine.frames(FRAMES) for machine in machines), strict=True):
        for machine in machines:
            machine.work("augment", 5000 if machine.rank == 1 else 500)
            machine.kernel("solve", 7000)
        meet_on_gpu(machines)
    assert kinds(report(sandbox, *machines)) == ["late_rank"]


@pytest.mark.parametrize(("size", "kind"), [(4, "sync_every_frame"), (2 << 20, "gpu_idle")])
def test_a_wait_for_data_that_the_host_works_on_is_no_needless_sync(sandbox, size, kind):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.kernel("decode", 5000)
        with machine.zone("fetch"):
            machine.fetch(size)
        machine.work("sample", 4000)
    assert kinds(report(sandbox, machine)) == [kind]


def test_many_syncs_in_an_operator_are_counted_at_the_users_zone(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        with machine.zone("log_norms"):
            for _ in range(20):
                machine.work("format", 300)
                machine.kernel("norm", 300)
                with machine.zone("aten::item"):
                    machine.fetch(4)
    syncs = finding(report(sandbox, machine), "sync_every_frame")
    assert (syncs["title"], syncs["place"]) == ("20 syncs a frame", "aten::item in log_norms")


def test_launches_between_syncs_are_not_for_a_graph(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        for _ in range(100):
            machine.work("dispatch", 30)
            machine.kernel("norm", 3)
            machine.fetch(4, 1)
    assert "fetch the results at once" in finding(report(sandbox, machine), "launch_bound")["advice"]


def test_a_call_that_is_a_little_slow_in_every_frame_comes_before_the_sync_that_exposes_it(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.call("cudaGraphInstantiate", 900)
        machine.kernel("solve", 1000)
        machine.sync()
    document = report(sandbox, machine)
    assert kinds(document) == ["slow_calls"]
    assert document["findings"][0]["frame_saving_ns"] == approx(0.9e6, rel=0.01)


def test_a_sync_before_a_free_is_no_saving_of_its_own(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.call("cudaMalloc", 1500)
        machine.kernel("solve", 3000)
        machine.sync()
        machine.call("cudaFree", 1400)
    assert kinds(report(sandbox, machine)) == ["allocation_every_frame"]


@pytest.mark.parametrize(("loader", "has_workers"), [("MultiProcessing", True), ("SingleProcess", False)])
def test_nothing_else_saves_time_while_a_loaders_workers_set_the_pace(sandbox, loader, has_workers):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.work(f"enumerate(DataLoader)#_{loader}DataLoaderIter.__next__", 8000)
        machine.kernel("solve", 4000)
        machine.sync()
    document = report(sandbox, machine, solve=0.5)
    assert document["findings"][0]["frame_saving_ns"] == approx(8e6, rel=0.02)
    assert document["what_if"]["predicted_frame_ns"] == approx(12e6 if has_workers else 10e6, rel=0.02)


@pytest.mark.parametrize(("compute", "can_hide"), [(5000, True), (500, False)])
def test_communication_is_to_be_hidden_only_where_there_is_compute_for_it(sandbox, compute, can_hide):
    machine = Machine(0)
    for _ in machine.frames(FRAMES):
        machine.kernel("solve", compute)
        all_reduce([machine], 4000)
    assert ("Start it earlier" in finding(report(sandbox, machine), "exposed_communication")["advice"]) == can_hide


@pytest.mark.parametrize(("wait", "named"), [("wait for allreduce", 1), ("exchange", None)])
def test_of_two_ranks_with_equal_frames_only_names_tell_which_waits(sandbox, wait, named):
    machines = [Machine(0), Machine(1)]
    for machine, compute in zip(machines, (1000, 9000), strict=True):
        for _ in machine.frames(5):
            machine.work("compute", compute)
            machine.work(wait, 10_000 - compute)
    document = report(sandbox, *machines)
    assert (document["straggler"] or {}).get("rank") == named and not document["ranks_are_even"]


def test_a_recorded_fault_is_found(sandbox):
    """The GPU's queue stays full here, so that no load on the machine changes the answer."""
    command = [BUILD / "analysis/faults", "exposed_communication", "faulty", 40]
    document = report_of(sandbox, *command, **double_variables(), ZPROF_ROOT="frame")
    assert finding(document, "exposed_communication")["frame_saving_ns"] == approx(3e6, rel=0.15)


def test_a_loader_is_named_before_the_slow_frames_that_it_makes(sandbox):
    findings = report(sandbox, run(input_in_bursts, False))["findings"]
    assert findings[0]["kind"] == "input_starved"
    assert [each["part_of"] for each in findings if each["kind"] == "outlier_frames"] == ["input_starved"]


def test_a_steady_finding_is_about_steady_time(sandbox):
    machine = Machine()
    for number in machine.frames(FRAMES):
        gpu_idle(machine, False, number)
        machine.work("compile", 900_000 if number == 0 else 0)
    idle = finding(report(sandbox, machine), "gpu_idle")
    assert idle["time_ns"] == approx((FRAMES - 1) * 6e6, rel=0.02)


def test_tiny_copies_are_counted_beside_a_large_one(sandbox):
    machine = Machine()
    for number in machine.frames(FRAMES):
        machine.copy(2 << 20, 100)
        tiny_copies(machine, False, number)
    tiny = finding(report(sandbox, machine), "tiny_copies")
    assert tiny["message"] == "3,200 tiny copies move 64 B each on average."
    assert [(each["calls"], each["time_ns"]) for each in tiny["evidence"]] == [(3200, 3200 * 10_000)]


def test_ranks_that_share_a_pid_stay_apart(sandbox):
    ranks = [Machine(rank) for rank in range(2)]
    for machine in ranks:
        machine.pid = machine.tid = machine.trace.pid = 7
        for _ in machine.frames(4):
            machine.kernel("solve", 1000 + 2000 * machine.rank)
            machine.sync()
    document = report(sandbox, *ranks)
    assert [process["pid"] for process in document["processes"]] == [7, 7]
    assert [(device["rank"], device["compute_ns"]) for device in document["devices"]] == [(0, 4e6), (1, 12e6)]
    assert [frame["process"] for frame in document["frames"]["slowest"]] == [1, 1, 1, 1, 0]


def test_the_start_of_cuda_inside_a_first_copy_is_not_put_down_to_pageable_memory(sandbox):
    machine = Machine()
    machine.correlation += 1
    machine.now += 900_000
    machine.run("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 3000, 7, bytes=1 << 24)
    machine.now, machine.correlation = 0, 0
    machine.call("cudaMemcpy", 3, machine.free[7])
    for _ in range(9):
        machine.blocking_copy(1 << 24, 3000)
    document = report(sandbox, machine, flags=())
    assert document["summary"]["startup_ns"] > 0.9e9 and "mostly by its copies" in document["summary"]["verdict"]
    assert 10e6 < finding(document, "pageable_copies")["saving_ns"] < 30e6


def test_a_short_run_of_tiny_kernels_is_bound_by_launches(sandbox):
    machine = Machine()
    for _ in range(20):
        machine.work("linear", 15)
        machine.kernel("product", 3)
    assert kinds(report(sandbox, machine, flags=()))[0] == "launch_bound"


def test_frames_of_a_few_tiny_kernels_are_bound_by_launches_too(sandbox):
    machine = Machine()
    for _ in machine.frames(100):
        for _ in range(3):
            machine.work("linear", 15)
            machine.kernel("product", 3)
    assert kinds(report(sandbox, machine))[0] == "launch_bound"


def test_a_gpu_that_only_catches_up_is_not_the_bound(sandbox):
    machine = Machine()
    machine.free[7] = 2000
    for number in machine.frames(5):
        machine.work("linear", 100 if number else 700)
        machine.kernel("product", 3)
    machine.sync()
    summary = report(sandbox, machine)["summary"]
    assert summary["bound_by"] == "cpu" and "still catching up" in summary["verdict"]


@pytest.mark.parametrize("frames", [1, 5])
def test_work_from_before_the_recording_is_no_part_of_a_frame(sandbox, frames):
    machine = Machine()
    for machine.correlation in range(1, 9):
        machine.run("kernel", "product", 1000, 7)
    machine.now = 100
    for _ in machine.frames(frames):
        machine.sync()
        for _ in range(10):
            machine.kernel("product", 1000)
    machine.sync()
    document = report(sandbox, machine, product=0.5)
    assert document["what_if"]["frame_ns"] == approx(10e6, rel=0.01)
    assert document["what_if"]["predicted_frame_ns"] == approx(5e6, rel=0.01)
    assert "of a frame of 10.0 ms (after waiting 7.9" in document["summary"]["verdict"]


@pytest.mark.parametrize("frames", [2, 3, 7])
def test_the_last_frames_tail_is_not_saved_in_every_frame(sandbox, frames):
    machine = Machine()
    for _ in machine.frames(frames):
        machine.work("DataLoader", 9000)
        machine.kernel("ampere_sgemm_128x64_nt", 6000)
    machine.sync()
    document = report(sandbox, machine, **{"ampere*": 0.5})
    assert kinds(document) == ["input_starved"]
    assert finding(document, "input_starved")["frame_saving_ns"] == approx(3e6, rel=0.02)
    assert document["what_if"]["predicted_frame_ns"] == approx(9e6, rel=0.01)
    assert "input for 100% of a frame" in document["summary"]["verdict"]


def test_copies_are_not_blamed_for_kernels_that_have_no_record(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.call("cudaLaunchKernel")
        machine.free[7] = machine.now + 2000
        for _ in range(12):
            machine.blocking_copy(4, 2)
    document = report(sandbox, machine)
    assert document["summary"]["verdict"].startswith("100% of the launches have no GPU record")
    assert (document["summary"]["bound_by"], document["findings"], document["causes"]) == ("unknown", [], [])


def test_no_fix_removes_a_pause_that_nothing_explains(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.kernel("solve", 1000)
        machine.free[7] += 2000
        for _ in range(20):
            machine.copy(64, 2)
        machine.sync()
    assert all(each["frame_saving_ns"] < 200e3 for each in report(sandbox, machine)["findings"])


def test_an_operator_that_ran_once_may_only_have_been_cold(sandbox):
    for calls, is_doubted in (1, True), (4, False):
        machine = Machine()
        for _ in range(8):
            machine.kernel("product", 3)
        for _ in range(calls):
            with machine.zone("aten::sum"):
                machine.now += 15_000
                machine.kernel("reduce", 3)
        assert ("warm up" in report(sandbox, machine, flags=())["summary"]["verdict"]) == is_doubted


def test_the_sync_that_ends_a_pageable_copy_is_part_of_it(sandbox):
    machine = Machine()
    for _ in machine.frames(FRAMES):
        machine.work("prepare", 300)
        with machine.zone("aten::to"):
            machine.call("cudaMemcpyAsync")
            machine.run("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 2000, 7, bytes=4 << 20)
            machine.sync_stream()
    document = report(sandbox, machine)
    assert kinds(document)[0] == finding(document, "sync_every_frame")["part_of"] == "pageable_copies"


def test_one_cold_pass_has_no_habits_and_says_that_it_is_cold(sandbox):
    machine = Machine()
    machine.kernel("fill", 3)
    machine.call("cudaFree", 13_000)
    machine.kernel("product", 3)
    document = report(sandbox, machine, flags=())
    assert "allocation_every_frame" not in kinds(document) and "warm up" in document["summary"]["verdict"]

"""The double is as strict, and its scenarios as exact, as README.md says. The client here is programs/probe.c."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from double import harness
from double.harness import DOUBLE, PROGRAMS, RUNTIME_PROGRAMS

REAL_LIBRARIES = harness.ROOT / os.environ.get("DEPS", "build/deps") / "cuda" / "lib"
SAXPY, REDUCE, INTEGRATE = "_Z5saxpyifPfS_", "_Z6reduceIfLi256EEvPKT_PS0_", "_ZN7physics9integrateEPNS_4BodyEf"
KIB, MIB = 1 << 10, 1 << 20


class Log(list):
    def of(self, *kinds):
        return [line for line in self if line["is"] in kinds]

    def kernels(self):
        return sorted(self.of("kernel"), key=lambda kernel: kernel["number"])

    def launches(self, site="enter"):
        return [call for call in self.of(site) if call["symbol"]]

    def results(self, function):
        return [line["code"] for line in self.of("result") if line["of"] == function]

    def split_at_flushes(self):
        plain, forced = (self.index({"is": "flush", "forced": flag}) for flag in (0, 1))
        return Log(self[:plain]), Log(self[plain:forced]), Log(self[forced:])


def probe_variables(action="", major=13):
    return {
        "CUDA_INJECTION64_PATH": str(DOUBLE / "probe.so"),
        "PROBE_CUPTI": f"libcupti.so.{major}",
        "PROBE_ACTION": action,
    }


def run_probe(scenario, program="static", action="", major=13, env=(), **modes):
    variables = {**probe_variables(action, major), **dict(env)}
    return harness.run(program, *scenario.split(), env=variables, cupti=f"cupti{major}", **modes)


def read_log(process):
    return Log(json.loads(line) for line in process.stdout.splitlines() if line.startswith("{"))


def probe(*arguments, **options):
    process = run_probe(*arguments, **options)
    assert process.returncode == 0, process.stderr
    return read_log(process)


def duration(work):
    return work["end"] - work["start"]


def documented_scenarios():
    row = re.compile(r"^\| `([a-z-]+)` \|.*\| (\d+) \| (\d+) \| (\d+) \| (\d+) \+ (\d+) \|$", re.MULTILINE)
    runtime, driver = (Path(__file__).parent / "README.md").read_text().split("`bin/driver-only`:")
    return [
        (program, name, [int(count) for count in counts])
        for program, text in (("static", runtime), ("driver-only", driver))
        for name, *counts in row.findall(text)
    ]


# These leave no counters behind, or need libzprof.
UNCOUNTED = {"quick-exit", "sleep", "late"}


@pytest.mark.parametrize(
    "program, scenario, counts", [row for row in documented_scenarios() if row[1] not in UNCOUNTED]
)
def test_scenarios_do_what_the_readme_says(program, scenario, counts, tmp_path):
    env = {"LD_PRELOAD": str(harness.CLOCK_STEP)}
    process = harness.run(program, scenario, env=env, stats=tmp_path / "stats")
    assert process.returncode == 0, process.stderr
    stats = harness.read_stats(tmp_path / "stats")
    assert [stats[name] for name in ("kernels", "copies", "memsets", "context_syncs", "stream_syncs")] == counts


@pytest.mark.parametrize("program", ["static", "driver-only"])
def test_readme_lists_every_scenario(program):
    offered = harness.run(program).stderr.split("scenarios:")[1].split()
    assert offered == [name for owner, name, _ in documented_scenarios() if owner == program]


@pytest.mark.parametrize("major", [13, 12])
@pytest.mark.parametrize("program", PROGRAMS)
def test_every_caller_gives_exact_correlated_kernels(program, major, tmp_path):
    log = probe("basic", program, major=major, stats=tmp_path / "stats")
    kernels = log.kernels()
    assert [(k["name"], duration(k)) for k in kernels] == [(SAXPY, 100_000), (INTEGRATE, 200_000), (REDUCE, 50_000)] * 5
    assert all(first["end"] <= second["start"] for first, second in pairwise(kernels))
    assert {tuple(k["place"]) for k in kernels} == {(0, 1, 13 if program == "per-thread" else 7)}
    launches = {call["id"]: call for call in log.launches()}
    synchronised = [call for call in log.of("exit") if "Synchronize" in call["name"]][-1]
    for kernel in kernels:
        assert launches[kernel["id"]]["symbol"] == kernel["name"]
        assert launches[kernel["id"]]["time"] < kernel["start"] < kernel["end"] < synchronised["time"]
    assert sorted((d["id"], d["name"]) for d in log.of("device")) == [(i, harness.DEVICE_NAME) for i in range(2)]
    assert harness.read_stats(tmp_path / "stats")["injections"] == 1


def dynamic_symbols(path, which):
    output = subprocess.run(["nm", "-D", which, path], capture_output=True, text=True, check=True).stdout
    return {line.split()[-1] for line in output.splitlines() if re.search(r" _*cu", line)}


@pytest.mark.parametrize("folder, name", [("cudart13", "libcudart.so.13"), ("cupti13", "libcupti.so.13")])
def test_exports_are_real_symbols_with_real_versions(folder, name):
    exports = dynamic_symbols(DOUBLE / folder / name, "--defined-only")
    assert len(exports) > 20
    assert exports <= dynamic_symbols(REAL_LIBRARIES / name, "--defined-only")


def test_imports_are_those_of_real_builds():
    def imports(path):
        return dynamic_symbols(DOUBLE / path, "--undefined-only")

    assert imports("bin/static") == imports("bin/plugin") == imports("cudart13/libcudart.so.13") == set()
    assert "__cudaLaunchKernel@libcudart.so.13" in imports("bin/shared13")
    assert "cudaLaunchKernel@libcudart.so.12" in imports("bin/shared12")
    assert {"__cudaLaunchKernel_ptsz@libcudart.so.13", "cudaMemcpy_ptds@libcudart.so.13"} <= imports("bin/per-thread")


def test_incomplete_cupti_lacks_one_symbol():
    whole, incomplete = (
        dynamic_symbols(DOUBLE / folder / "libcupti.so.13", "--defined-only")
        for folder in ("cupti13", "cupti-incomplete")
    )
    assert whole - incomplete == {"cuptiActivityGetNextRecord@@libcupti.so.13"}


@pytest.mark.parametrize(
    "action, scenario, modes, message",
    [
        ("query-in-injection", "basic", {}, "cuCtxGetCurrent was called inside InitializeInjection"),
        ("return-zero", "basic", {}, "must return 1"),
        ("query-in-callback", "basic", {}, "cuCtxGetCurrent was called inside an API callback"),
        ("query-in-completion", "basic", {}, "cuCtxGetCurrent was called inside a buffer callback"),
        ("subscribe-twice", "basic", {}, "subscription was refused"),
        ("ignore-refusal", "basic", {"rival": 1}, "subscription was refused"),
        ("serial-kernels", "basic", {}, "serialises"),
        ("timestamp-callback", "basic", {}, "timestamp callback"),
        ("finalize", "basic", {}, "cuptiFinalize"),
        ("late-attribute", "basic", {}, "cuptiActivitySetAttribute was called after"),
        ("late-thread-id", "basic", {}, "cuptiSetThreadIdType was called after"),
        ("late-callbacks", "basic", {}, "cuptiActivityRegisterCallbacks was called after"),
        ("misaligned", "basic", {}, "not aligned"),
        ("no-buffer", "basic", {}, "did not set the buffer"),
        ("no-size", "basic", {}, "did not set the size"),
        ("no-limit", "basic", {}, "did not set the record limit"),
        ("dirty-buffer", "basic", {}, "promised zeroed"),
        ("same-buffer", "threads", {}, "still in use"),
        ("flush-in-completion", "basic", {}, "from a buffer or resource callback"),
        ("flush-in-resource", "basic", {}, "from a buffer or resource callback"),
        ("flush-after-teardown", "basic", {}, "after CUPTI's teardown"),
        ("", "basic", {"dorp": 2}, "unknown variable FAKE_CUDA_DORP"),
        ("", "basic", {"drop": "often"}, "needs a number"),
    ],
)
def test_broken_rules_abort(action, scenario, modes, message):
    process = run_probe(scenario, action=action, **modes)
    assert process.returncode == -signal.SIGABRT
    assert message in process.stderr


def test_a_flush_aborts_a_forked_child():
    assert len(probe("fork").kernels()) == 5
    process = run_probe("fork", action="flush-in-child")
    assert process.returncode == 1
    assert "flush in a forked child" in process.stderr


@pytest.mark.parametrize(
    "modes, code", [({"rival": 1}, 39), ({"fail": "cuptiSubscribe:15"}, 15), ({"fail": "*:999"}, 999)]
)
def test_subscription_can_fail(modes, code):
    assert probe("basic", **modes)[1:] == [{"is": "result", "of": "cuptiSubscribe", "code": code}]


@pytest.mark.parametrize("options, version", [({"major": 12}, 28), ({"cupti_version": 18}, 18)])
def test_version_is_the_flavours_unless_set(options, version):
    assert probe("basic", **options)[0] == {"is": "version", "number": version}


def test_without_devices_cuda_does_not_start():
    assert "gave 100" in harness.run("static", "basic", devices=0).stderr


def test_a_flush_can_hang():
    env = {**probe_variables(), **harness.double_variables(fail="cuptiActivityFlushAll:hang")}
    with pytest.raises(subprocess.TimeoutExpired):
        subprocess.run(harness.command("static", "basic"), env=env, capture_output=True, timeout=0.3)


def test_second_subscriber_is_refused():
    assert read_log(run_probe("basic", action="subscribe-twice")).results("cuptiSubscribe") == [0, 39]


def test_faults_hit_only_the_functions_named():
    log = probe("basic", fail="cuptiActivityEnableAndDump:1,cuptiActivityEnable:999")
    assert set(log.results("cuptiActivityEnable")) == {999}
    assert log.launches() and not log.kernels()


@pytest.mark.parametrize("program, first", [("static", "cudaMalloc"), ("driver-only", "cuInit")])
def test_first_enter_can_be_omitted(program, first):
    def unmatched(log):
        return Counter(call["name"] for call in log.of("exit")) - Counter(call["name"] for call in log.of("enter"))

    assert unmatched(probe("basic", program)) == {}
    assert unmatched(probe("basic", program, omit_first_enter=1)) == {first: 1}


@pytest.mark.parametrize(
    "program, mode, names",
    [
        ("shared13", "505", ["__cudaLaunchKernel_v13000", "cuLaunchKernel"]),
        ("shared13", "211", ["cudaLaunchKernel_v7000", "cuLaunchKernel"]),
        ("shared13", "both", ["__cudaLaunchKernel_v13000", "cudaLaunchKernel_v7000", "cuLaunchKernel"]),
        (
            "per-thread",
            "both",
            ["__cudaLaunchKernel_ptsz_v13000", "cudaLaunchKernel_ptsz_v7000", "cuLaunchKernel_ptsz"],
        ),
        ("shared12", "505", ["cudaLaunchKernel_v7000", "cuLaunchKernel"]),
    ],
)
def test_launch_callbacks_nest(program, mode, names):
    log = probe("launches", program, launch_cbid=mode)
    calls = [call for call in log.of("enter", "exit") if call["symbol"] == SAXPY]
    expected = [("enter", name) for name in names] + [("exit", name) for name in reversed(names)]
    assert [(call["is"], call["id_name"]) for call in calls] == expected
    assert {call["id"] for call in calls} == {log.kernels()[0]["id"]}


def test_nested_ids_can_be_distinct():
    log = probe("launches", distinct_ids=1)
    runtime, driver = log.launches()[:2]
    assert runtime["id"] != driver["id"] == log.kernels()[0]["id"]


def test_ids_wrap():
    ids = [kernel["id"] for kernel in probe("basic", first_correlation=2**32 - 30).kernels()]
    assert ids[0] > 2**31 > ids[-1] and len(set(ids)) == 15


def test_ids_can_need_api_activity():
    assert {kernel["id"] for kernel in probe("basic", ids_need_api_activity=1).kernels()} == {0}
    assert len({k["id"] for k in probe("basic", action="more-kinds", ids_need_api_activity=1).kernels()}) == 15


def test_unknown_callback_ids_have_no_name():
    calls = probe("basic", unknown_cbids=1).of("enter")
    assert [(call["cbid"], call["name"]) for call in calls if not call["id_name"]] == [(2000, "cudaFutureCall")] * 15


def test_results_appear_only_at_exit():
    log = probe("errors")
    results = [call["result"] for call in log.of("enter", "exit") if call["name"] == "cudaMalloc"]
    assert results == [0xA5A5A5A5 - 2**32, 2]


def test_callback_data_is_poisoned():
    assert probe("basic", action="keep-data").of("kept") == [{"is": "kept", "id": 0xA5A5A5A5, "symbol": 0xA5}]


def test_callbacks_may_synchronise(tmp_path):
    probe("launches", action="sync-in-callback", stats=tmp_path / "stats")
    assert harness.read_stats(tmp_path / "stats")["context_syncs"] == 6


@pytest.mark.parametrize("major, buffers", [(13, 5), (12, 1)])
def test_buffers_are_per_thread_from_13(major, buffers):
    log = probe("threads", major=major)
    assert len({request["thread"] for request in log.of("request")}) == len(log.of("buffer")) == buffers
    totals = Counter()
    for kernel in log.kernels():
        totals[tuple(kernel["place"])] += duration(kernel)
    assert totals == {(0, 1, 13): 250_000, (1, 2, 13): 500_000, (0, 1, 14): 750_000, (1, 2, 14): 1_000_000}


def test_stream_ids_repeat_across_contexts():
    places = Counter(tuple(kernel["place"]) for kernel in probe("contexts", "driver-only").kernels())
    assert places == {(0, 1, 13): 4, (0, 2, 13): 4}


def test_a_reset_gives_a_new_context():
    assert [kernel["place"][1] for kernel in probe("reset").kernels()] == [1, 1, 1, 2, 2]


def test_flush_needs_buffer_callbacks():
    assert probe("basic").results("cuptiActivityFlushAll") == [7]


def test_worker_delivers_only_full_buffers():
    periodic, plain, forced = probe("basic", action="period", buffer_records=10).split_at_flushes()
    assert [(len(buffer["records"]), buffer["on_main"]) for buffer in periodic.of("buffer")] == [(10, 0), (10, 0)]
    assert [(len(buffer["records"]), buffer["on_main"]) for buffer in plain.of("buffer")] == [(2, 1)]
    assert not forced.of("buffer")


def test_only_a_forced_flush_delivers_unfinished_work():
    periodic, plain, forced = probe("pending", action="period").split_at_flushes()
    assert not periodic.of("buffer") and not plain.of("buffer")
    times = [(kernel["start"] > 0, kernel["end"] > 0) for kernel in forced.kernels()]
    assert times == [(True, True)] * 3 + [(True, False), (False, False)]


def test_declined_buffers_are_counted_once():
    assert [line["count"] for line in probe("basic", action="decline").of("dropped")] == [22, 0]


def test_records_are_shuffled_by_default():
    def order(**modes):
        return [kernel["number"] for kernel in probe("basic", **modes).of("kernel")]

    assert order() != sorted(order()) == order(shuffle=0)


def test_records_can_precede_the_exit_callback():
    log = probe("basic", early_records=1)
    exits = {call["id"]: log.index(call) for call in reversed(log.launches("exit"))}
    assert [log.index(kernel) < exits[kernel["id"]] for kernel in log.kernels()] == [True] * 15


@pytest.mark.parametrize(
    "mode, is_faulty",
    [
        ("zero_times", lambda kernel: kernel["start"] == kernel["end"] == 0),
        ("reversed_times", lambda kernel: kernel["start"] > kernel["end"]),
        ("null_names", lambda kernel: kernel["name_address"] == "(nil)"),
    ],
)
def test_every_nth_kernel_is_faulty(mode, is_faulty):
    assert [kernel["number"] for kernel in probe("basic", **{mode: 4}).kernels() if is_faulty(kernel)] == [4, 8, 12]


@pytest.mark.parametrize("mode, admitted", [("drop", 3), ("lose", 0)])
def test_records_can_go_missing(mode, admitted):
    log = probe("basic", **{mode: 4})
    assert len(log.kernels()) == 12
    assert log.of("dropped")[0]["count"] == admitted


def test_name_addresses_can_be_reused():
    kernels = probe("basic", reused_names=1, early_records=1).kernels()
    assert {kernel["name"] for kernel in kernels} == {SAXPY, REDUCE, INTEGRATE}
    assert len({kernel["name_address"] for kernel in kernels}) == 1


def test_unknown_long_and_invalid_records():
    log = probe("basic", unknown_kinds=1, long_records=1, invalid_record=1)
    (buffer,) = log.of("buffer")
    strides = {kind: following - offset for (kind, offset), (_, following) in pairwise(buffer["records"])}
    assert (strides[10], strides[200], buffer["end"]) == (216 + 32, 72 + 32, 21)
    assert len(log.kernels()) == len(log.of("other")) == 15


def test_skew_moves_gpu_times():
    log = probe("basic", skew_ns=-(10**12))
    assert log.kernels()[0]["start"] - log.launches()[0]["time"] == pytest.approx(-(10**12), rel=0.01)


def test_records_follow_a_step_of_real_time():
    log = probe("clock-step -3600", env={"LD_PRELOAD": str(harness.CLOCK_STEP)})
    before, after = log.kernels()[2:4]
    assert after["start"] - before["end"] == pytest.approx(-3600e9, rel=0.01)
    assert after["start"] == pytest.approx(log.launches()[-1]["time"], abs=30e9)


def test_a_graph_launch_gives_a_record_per_node():
    log = probe("graph")
    replays = [call["id"] for call in log.of("enter") if call["name"] == "cudaGraphLaunch"]
    nodes = [(SAXPY, 10_000), (INTEGRATE, 20_000), (REDUCE, 30_000)]
    assert len(replays) == 100
    assert [(k["id"], k["graph"], k["name"], duration(k)) for k in log.kernels()] == [
        (replay, 1, *node) for replay in replays for node in nodes
    ]


def test_graph_trace_suppresses_nodes():
    log = probe("graph", action="more-kinds")
    assert not log.kernels()
    assert Counter(record["kind"] for record in log.of("other"))[51] == 100


@pytest.mark.parametrize("action", ["sync-in-callback", "sync-on-other-thread"])
def test_a_context_sync_ruins_a_capture(action, tmp_path):
    process = run_probe("capture", action=action, stats=tmp_path / "stats")
    assert process.returncode == 1
    assert "gave 901" in process.stderr
    assert harness.read_stats(tmp_path / "stats")["ruined_captures"] == 1


@pytest.mark.parametrize("program", RUNTIME_PROGRAMS)
def test_copies_know_their_direction_and_memory(program):
    log = probe("copies", program)
    pageable, pinned, device = 1, 2, 3
    assert {copy["bytes"] // KIB: (copy["is"], *copy["kinds"]) for copy in log.of("copy", "peer")} == {
        1: ("copy", 1, pageable, device),
        2: ("copy", 2, device, pageable),
        4: ("copy", 1, pinned, device),
        8: ("copy", 2, device, pinned),
        16: ("copy", 8, device, device),
        32: ("peer", 10, device, device),
        64: ("peer", 10, device, device),
    }
    transfers = log.of("copy", "peer", "memset")
    assert [duration(work) - work["bytes"] // 16 for work in transfers] == [1000] * 9


def test_memory_records_add_up():
    records = sorted(probe("memory").of("memory"), key=lambda record: record["time"])

    def in_use(kind, device):
        return list(accumulate(r["change"] // MIB for r in records if (r["kind"], r["device"]) == (kind, device)))

    assert (in_use(3, 0), in_use(2, 0), in_use(3, 1)) == ([1, 3, 2, 6, 2, 0], [8, 0], [16])


def test_events_order_streams():
    first, second = probe("events").kernels()
    assert first["place"] != second["place"] and first["end"] <= second["start"]


def test_kernels_can_overlap_on_a_stream():
    first, second, third = probe("overlap").kernels()
    assert first["place"] == second["place"] == third["place"]
    assert first["start"] < second["start"] < third["start"] < third["end"] < first["end"] < second["end"]


@pytest.mark.parametrize("major", [13, 12])
def test_real_cupti_walks_the_buffers_alike(major):
    judge = REAL_LIBRARIES / "libcupti.so.13" if major == 13 else os.environ.get("REAL_CUPTI_12")
    if not judge:
        pytest.skip("REAL_CUPTI_12 does not name a real libcupti.so.12")
    kinds = set()
    for scenario, modes in [("basic", {}), ("copies", {}), ("graph", {}), ("basic", {"invalid_record": 1})]:
        log = probe(scenario, action="more-kinds", major=major, env={"PROBE_JUDGE": str(judge)}, **modes)
        ours, theirs = ([(walk["records"], walk["end"]) for walk in log.of(who)] for who in ("buffer", "judged"))
        assert ours == theirs
        kinds.update(kind for records, _ in theirs for kind, _ in records)
    assert kinds == {1, 2, 4, 5, 8, 9, 10, 22, 38, 49, 51}

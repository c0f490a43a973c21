"""The sampler where it fails, runs short of something, or sees other ids than the program does."""

import os
import resource
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from cli.cli_support import ACTOR, report_of, start_zprof
from harness import TIMEOUT, ZPROF
from sampling.sampled import MS, PROGRAMS, WITHOUT_PERF, WORK, Report, load, native_flags, need_perf, profile

IN_PID_NAMESPACE = ["unshare", *["--map-root-user"] * (os.geteuid() != 0), "--pid", "--fork", "--mount-proc"]


def need(*command):
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"this machine refuses {' '.join(command)}")


def await_that(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sampler_of(zprof):
    children = Path(f"/proc/{zprof.pid}/task/{zprof.pid}/children").read_text().split()
    (sampler,) = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "zprof-sampler\n"]
    return int(sampler)


def await_samples(sandbox):
    await_that(lambda: list(sandbox.directory.glob("*.json.zprof/observed-*/segment-*")))


def starve(pid):
    resource.prlimit(pid, resource.RLIMIT_DATA, (1, 1))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(starve, "memory"), (lambda pid: os.kill(pid, signal.SIGKILL), "was killed")],
    ids=["out of memory", "killed"],
)
def test_the_program_outlives_the_sampler_and_earlier_samples_stay(sandbox, harm, cause):
    # It would die with its parent, as a launcher's workers ask to.
    later = f"for threads in $(seq 500 500 5000); do [ -e enough ] || {WORK} waits $threads 300; done"
    script = f"{WORK} shares 400; echo ready; {later}; exec setpriv --pdeathsig KILL {ACTOR} frames=3 exit=7"
    command = ["setpriv", "--pdeathsig", "KILL", "sh", "-c", script]
    with start_zprof(sandbox, "run", "-o", "trace.json", "--report", "report.json", *native_flags(), *command) as zprof:
        while zprof.stdout.readline() != "ready\n":
            pass
        await_samples(sandbox)
        harm(sampler_of(zprof))
        warning = next(line for line in zprof.stderr if "sampling has stopped" in line)
        (sandbox.directory / "enough").touch()
        rest = zprof.communicate(timeout=TIMEOUT)[1]
    assert zprof.returncode == 7 and cause in warning and "sampling has stopped" not in rest
    report = load(sandbox.directory / "report.json")
    assert report.zone("step")["calls"] == 3 and report.function("heavy")["self_ns"] > 0
    assert any("The sampler failed or was killed" in note for note in report["run"]["notes"])
    assert "The sampler failed or was killed" in sandbox.zprof("report", "trace.json").stdout


def test_signals_and_a_kill_still_reach_the_program_without_the_sampler(sandbox):
    for number in signal.SIGTERM, signal.SIGKILL:
        with start_zprof(sandbox, "run", "-o", f"{number}.json", ACTOR, "frames=1", "wait") as zprof:
            zprof.stdout.readline()
            os.kill(sampler_of(zprof), signal.SIGKILL)
            assert any("sampling has stopped" in line for line in zprof.stderr)
            zprof.send_signal(number)
            zprof.stderr.read()  # to its end, which comes when the program has died too
            assert zprof.wait(TIMEOUT) == -number


def test_the_kernel_would_kill_the_sampler_before_the_program(sandbox):
    with start_zprof(sandbox, "run", ACTOR, "wait") as zprof:
        program = zprof.stdout.readline().split()[1]
        scores = [Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in (sampler_of(zprof), program, "self")]
        zprof.communicate(timeout=TIMEOUT)
    assert scores[0] == "1000\n" and scores[1] == scores[2]


def test_libraries_that_are_unloaded_are_closed(sandbox):
    need_perf()
    with start_zprof(sandbox, "run", "--report", "report.json", WORK, "tune", 140, PROGRAMS / "first.so") as zprof:
        assert zprof.stdout.readline() == "ready\n"
        maps = Path(f"/proc/{sampler_of(zprof)}/maps")

        def has_closed_them():
            names = {line.split("/")[-1] for line in maps.read_text().splitlines()}
            kinds = Counter(name.split("-")[0] for name in names)
            return kinds["deleted"] == 0 and kinds["kept"] <= 32

        await_that(has_closed_them)
        zprof.communicate(timeout=TIMEOUT)
    functions = load(sandbox.directory / "report.json")["functions"]
    assert len({item["module"] for item in functions if item["name"] == "first::spin(int)"}) > 100


def test_programs_that_have_ended_are_closed(sandbox):
    need_perf()
    script = f"for n in $(seq 20); do cp {WORK} test-$n; ./test-$n shares 1; done; exec {ACTOR} wait"
    with start_zprof(sandbox, "run", "--report", "report.json", "sh", "-c", script) as zprof:
        assert any(line.startswith("ready") for line in zprof.stdout)
        maps = Path(f"/proc/{sampler_of(zprof)}/maps")
        await_that(lambda: f"{sandbox.directory}/test-" not in maps.read_text())
        zprof.communicate(timeout=TIMEOUT)
    functions = load(sandbox.directory / "report.json")["functions"]
    assert len({item["module"] for item in functions if item["name"] == "heavy"}) > 15


def test_samples_resume_when_the_disk_has_room_again(sandbox):
    with start_zprof(sandbox, "run", "--report", "report.json", "sh", "-c", f"echo; read _; {WORK} hang") as zprof:
        zprof.stdout.readline()
        await_samples(sandbox)
        sampler = sampler_of(zprof)
        limits = resource.prlimit(sampler, resource.RLIMIT_FSIZE)
        resource.prlimit(sampler, resource.RLIMIT_FSIZE, (4096, limits[1]))  # less than a recording starts with
        print(file=zprof.stdin, flush=True)
        pid = int(zprof.stdout.readline())
        assert any("cannot write samples" in line for line in zprof.stderr)
        resource.prlimit(sampler, resource.RLIMIT_FSIZE, limits)
        await_that(lambda: list(sandbox.directory.glob(f"report.json.zprof/observed-{pid}-*/segment-*")))
        os.kill(pid, signal.SIGKILL)
        zprof.communicate(timeout=TIMEOUT)
    report = load(sandbox.directory / "report.json")
    assert report["run"]["dropped"] > 0 and pid in {thread["pid"] for thread in report["sampling"]["threads"]}
    assert report["sampling"]["lost"] > 0


@pytest.mark.parametrize(
    ("limit", "value", "recovers"),
    [(resource.RLIMIT_NOFILE, 3, False), (resource.RLIMIT_FSIZE, 0, False), (resource.RLIMIT_FSIZE, 0, True)],
    ids=["no descriptors", "no room", "no room for a while"],
)
def test_samples_that_cannot_be_written_are_counted(sandbox, limit, value, recovers):
    need_perf()
    with start_zprof(sandbox, "run", "--report", "report.json", WORK, "spin_and_sleep", 500) as zprof:
        await_samples(sandbox)
        sampler = sampler_of(zprof)
        limits = resource.prlimit(sampler, limit)
        resource.prlimit(sampler, limit, (value, limits[1]))
        assert any("cannot write samples" in line for line in zprof.stderr)
        if recovers:
            resource.prlimit(sampler, limit, limits)
        zprof.communicate(timeout=TIMEOUT)
    report = load(sandbox.directory / "report.json")
    assert zprof.returncode == 0 and report["sampling"]["lost"] > 0
    assert report["sampling"]["cpu_ns"] == pytest.approx(1000 * MS, rel=0.2)
    assert (report.function("heavy")["self_ns"] > 500 * MS) == recovers
    assert any("could not be written" in note for note in report["run"]["notes"])


def test_a_file_size_limit_costs_no_samples(sandbox):
    need_perf()
    limit = 100_000  # samples take 30 bytes each
    flags = ["--keep", "--sample", "10000hz"]
    with start_zprof(sandbox, "run", "--report", "report.json", *flags, WORK, "hang") as zprof:
        pid = int(zprof.stdout.readline())
        resource.prlimit(sampler_of(zprof), resource.RLIMIT_FSIZE, (limit, limit))
        await_that(lambda: list(sandbox.directory.glob("report.json.zprof/observed-*/segment-00000001")))
        os.kill(pid, signal.SIGKILL)
        errors = zprof.communicate(timeout=TIMEOUT)[1]
    assert "cannot write" not in errors and "damaged" not in errors


def zones_that_ran(report, function):
    return [zone["path"] for zone in report["zones"] for item in zone["hot"] or [] if item["name"] == function]


def test_zones_whose_ends_are_lost_stop_where_the_loss_began(sandbox):
    report = profile(sandbox, WORK, "loses_ends")
    assert report["run"]["dropped"] > 0 and report.function("heavy")["self_ns"] > 300 * MS
    for name in "outer", "range":
        zone = report.zone(name)
        assert (zone["calls"], zone["partial_calls"]) == (0, 1) and zone["partial_ns"] < 200 * MS
    assert zones_that_ran(report, "heavy") == []


def test_samples_in_a_damaged_stretch_belong_to_no_zone(sandbox):
    profile(sandbox, WORK, "works_between_zones", flags=["--keep", *native_flags()])
    with (sandbox.directory / "report.json.zprof/process.zprof/segment-00000000").open("r+b") as segment:
        for offset in range(170_000, 250_000, 20_000):
            segment.seek(offset)
            segment.write(b"damage")
    report = Report(report_of(sandbox, "report.json.zprof"))
    assert report.zone("outer")["partial_calls"] == 1 and report.function("heavy")["self_ns"] > 300 * MS
    assert zones_that_ran(report, "heavy") == []


def test_attach_follows_the_busiest_threads_when_descriptors_are_few(sandbox):
    need_perf()
    with subprocess.Popen([WORK, "hang", "200"], stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            await_that(lambda: int(Path(f"/proc/{program.pid}/stat").read_text().split()[13]) > 5)
            limit = f"--nofile={8 * os.cpu_count() + 64}"
            attach = [ZPROF, "attach", program.pid, "--duration", "500ms", "--report", "report.json"]
            sandbox.run("prlimit", limit, *attach, LD_PRELOAD=None)
        finally:
            program.kill()
    report = load(sandbox.directory / "report.json")
    assert report.function("heavy")["self_ns"] > 0
    assert any("ulimit -n" in note for note in report["run"]["notes"])


def test_rings_are_only_for_cpus_that_can_be_had(sandbox):
    need_perf()
    within = ["env", f"LD_PRELOAD={PROGRAMS / 'libspare_cpus.so'}", "prlimit", f"--nofile={os.cpu_count() + 100}"]
    assert profile(sandbox, WORK, "shares", 100, within=within)["sampling"]["method"] == "perf"


@pytest.mark.parametrize(
    "way",
    [{}, {"flags": ["--sample", "signal"]}, {"flags": [], "within": WITHOUT_PERF}],
    ids=["default", "signal", "polling"],
)
def test_zones_in_other_pid_namespaces_get_their_own_samples(sandbox, way):
    need(*IN_PID_NAMESPACE)
    if os.geteuid() and "signal" in [*way.get("flags", native_flags())]:
        pytest.skip("with --sample signal, a program cannot enter a user namespace")
    inside = " ".join(IN_PID_NAMESPACE)
    # Both know themselves as process 1.
    script = f"{inside} {WORK} spin_and_sleep 150 & {inside} {WORK} flood; wait"
    report = profile(sandbox, "sh", "-c", script, **way)
    assert report.zone("step", "spin")["cpu_ns"] == pytest.approx(300 * MS, rel=0.3)
    assert report.zone("step", "sleep")["wait_ns"] == pytest.approx(300 * MS, rel=0.4)
    assert report.zone("early")["cpu_ns"] == pytest.approx(200 * MS, rel=0.3)
    assert "work" not in [process["program"] for process in report["observed"]]


def test_first_processes_that_start_together_stay_apart(sandbox):
    need(*IN_PID_NAMESPACE)
    script = f"for n in $(seq 60); do {' '.join(IN_PID_NAMESPACE)} {ACTOR} frames=1 & done; wait"
    assert profile(sandbox, "sh", "-c", script, flags=["--sample", "off"]).zone("step")["calls"] == 60


def test_a_proc_of_another_pid_namespace_is_not_read(sandbox):
    within = IN_PID_NAMESPACE[:-1]
    need(*within)
    report = profile(sandbox, WORK, "spin_and_sleep", 10, within=within, flags=[])
    assert report["sampling"] is None and report.zone("step")["calls"] == 2
    assert "another PID namespace" in report.stderr

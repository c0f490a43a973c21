"""Exports, reports and retiring run in another process, which the host never sees, or inside it where they must."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import HOSTS, LIBRARY, ROOT, TIMEOUT, ZPROF, Sandbox

JOBS = HOSTS / "jobs"
WORK = 1600000
INSIDE = "runs inside the program"
CAPPED = {"ZPROF_MAX_SIZE": "1M", "ZPROF_REPORT": "report.json", "OVPHYSX_PROFILER": "report", "ZPROF_LOG": "debug"}


def report(sandbox, name="report.json"):
    return json.loads((sandbox.directory / name).read_text())


def calls(sandbox):
    return {zone["path"][-1]: zone["calls"] for zone in report(sandbox)["zones"]}


def await_file(sandbox, name):
    deadline = time.monotonic() + TIMEOUT
    while name not in sandbox.files() and time.monotonic() < deadline:
        time.sleep(0.01)


def run_every_job(sandbox, *command, **variables):
    """Returns whether any job ran inside the host."""
    errors = sandbox.run(*command, **CAPPED, **variables).stderr
    assert calls(sandbox)["work"] == WORK
    assert report(sandbox)["run"]["retired"] > 0
    assert sandbox.files() == ["report.json"]
    return INSIDE in errors


@pytest.mark.parametrize(
    "scenario", ["sees_no_child plain", "sees_no_child subreaper", "ignores_children", "on_a_fiber"]
)
def test_jobs_run_outside_and_unseen(sandbox, scenario):
    assert not run_every_job(sandbox, JOBS, *scenario.split())


@pytest.mark.parametrize(("kind", "zones_before"), [("clone", 0), ("clone", 1), ("exec", 1), ("refuse", 0)])
def test_a_host_that_sandboxes_itself(sandbox, kind, zones_before):
    assert run_every_job(sandbox, JOBS, "sandboxes_itself", kind, zones_before)


def test_a_host_that_is_launched_in_a_sandbox(sandbox):
    assert run_every_job(sandbox, JOBS, "launches_in_sandbox", "clone", JOBS, "use_every_job")


def test_a_filter_under_which_the_parent_forked_is_no_obstacle(sandbox):
    container = [JOBS, "launches_in_sandbox", "harmless", "sh", "-c"]
    assert not run_every_job(sandbox, *container, f"{JOBS} use_every_job; true")


@pytest.fixture
def copied_library(tmp_path_factory):
    return shutil.copyfile(LIBRARY, tmp_path_factory.mktemp("elsewhere").resolve() / "renamed.so")


def test_the_library_alone_is_enough_and_need_not_be_executable(sandbox, copied_library):
    assert not run_every_job(sandbox, JOBS, "use_every_job", LD_PRELOAD=copied_library)


def test_a_library_that_is_removed_meanwhile(sandbox, copied_library):
    assert run_every_job(sandbox, JOBS, "removes_file", copied_library, LD_PRELOAD=copied_library)


def test_an_exit_from_a_handler_with_no_library_to_run(sandbox, copied_library):
    sandbox.run(JOBS, "removes_file_and_exits_in_handler", copied_library, LD_PRELOAD=copied_library)
    assert (sandbox.trace().counts(), sandbox.files()) == ({"work": 10}, ["trace.json"])


def test_no_job_becomes_the_first_process_of_the_hosts_namespace(sandbox):
    if sandbox.run("unshare", "-r", JOBS, "starts_a_pid_namespace", status=None, LD_PRELOAD=None).returncode:
        pytest.skip("this user may not make a pid namespace")
    sandbox.run("unshare", "-r", JOBS, "starts_a_pid_namespace")
    assert sandbox.trace().counts() == {"work": 10}


def test_retiring_and_flushing_in_a_handler_that_interrupts_malloc(sandbox):
    assert INSIDE not in sandbox.run(JOBS, "records_inside_malloc", 10, MALLOC_ARENA_MAX=1, **CAPPED).stderr
    assert calls(sandbox) == {"main": 200000, "handler": 200000}


def test_the_exit_exports_again_after_a_flush(sandbox):
    result = sandbox.run(JOBS, "flushes_last")
    assert sandbox.trace().other["processes"][0]["ending"] == "exited"
    assert result.stderr.count("wrote") == 1


def test_a_program_that_leaves_by_the_raw_system_call(sandbox):
    sandbox.run(JOBS, "leaves_by_system_call", status=3)
    assert (sandbox.trace().counts(), sandbox.files()) == ({"work": 100}, ["trace.json"])


def test_a_go_program_is_watched(sandbox):
    sandbox.run(HOSTS / "jobs_like_go", "leaves_unseen", status=3, ZPROF_REPORT="report.json")
    await_file(sandbox, "report.json")
    assert sandbox.trace().counts() == calls(sandbox) == {"work": 100}


@pytest.mark.parametrize("zones_before", [0, 1])
def test_a_worker_that_sets_its_own_rank(sandbox, zones_before):
    variables = {"ZPROF_OUTPUT": "%r.json", "ZPROF_REPORT": "report.json", "SLURM_PROCID": 0}
    sandbox.run(JOBS, "sets_rank_in_worker", zones_before, **variables)
    assert report(sandbox)["processes"][0]["rank"] == 5
    assert sandbox.files() == ["0.json" if zones_before else "5.json", "report.json"]


def test_only_what_jobs_need_is_in_the_library():
    symbols = subprocess.run(["nm", LIBRARY], capture_output=True, text=True, check=True).stdout
    assert re.findall(r" [tT] (\w+_main|import_file|inputs_open)$", symbols, re.MULTILINE) == ["job_main"]


STARTERS = {
    "execve": ["sh", "-c", "./child; true"],
    "execvp": ["env", "PATH=.", "child"],
    "posix_spawnp": [JOBS, "spawns", "./child"],
    "vfork": [sys.executable, "-c", "import subprocess; subprocess.run(['./child'], check=True)"],
    "script": ["env", "./script"],
}


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-tools is not installed")
def test_a_child_that_cannot_load_the_library_still_runs(sandbox):
    source = b'#include <stdio.h>\n#include <stdlib.h>\nint main(void) { printf("[%s]", getenv("LD_PRELOAD") ?: ""); }'
    subprocess.run(["musl-gcc", "-xc", "-", "-o", sandbox.directory / "child"], input=source, check=True)
    (sandbox.directory / "script").write_text("#! ./child\n")
    (sandbox.directory / "script").chmod(0o755)
    for way, command in STARTERS.items():
        result = sandbox.run(*command, LD_PRELOAD=f"libm.so.6 {LIBRARY}")
        assert result.stdout == "[libm.so.6]" and "runs without zprof" in result.stderr, way
    assert sandbox.zprof("run", "./child").stdout == "[]"


def test_a_child_with_a_loader_of_its_own_that_can(sandbox):
    headers = subprocess.run(["readelf", "-l", JOBS], capture_output=True, text=True, check=True).stdout
    loader = shutil.copy(os.path.realpath(re.search(r"interpreter: (.*)\]", headers)[1]), sandbox.directory)
    source = b'#include "zprof.h"\nint main(void) { ZPROF_ZONE("own loader"); }'
    flags = [f"-I{ROOT}/preload/include", f"-Wl,--dynamic-linker={loader}", "-o", sandbox.directory / "child", "-ldl"]
    subprocess.run(["cc", "-xc", "-", *flags], input=source, check=True)
    sandbox.run("env", "./child")
    assert sandbox.trace().counts() == {"own loader": 1}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("call", ["setuid", "seteuid"])
def test_a_host_that_drops_its_privileges(call):
    if subprocess.run([JOBS, "drops_privileges", call], capture_output=True).returncode:
        pytest.skip("there is no other user here")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # which any user can reach
        sandbox = Sandbox(Path(name))
        sandbox.directory.chmod(0o1777)
        sandbox.run(JOBS, "drops_privileges", call)
        sandbox.zprof("run", "--repeat", "1", "-o", "run.json", JOBS, "drops_privileges", call)
        assert sandbox.trace().counts() == sandbox.trace("run.json").counts() == {"before": 10, "after": 15000}
        assert sandbox.files() == ["run.json", "trace.json"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its root")
def test_a_host_that_changes_its_root(sandbox):
    (sandbox.directory / "jail").mkdir()
    result = sandbox.run(JOBS, "changes_root", "jail")
    assert "dropped" not in result.stderr
    await_file(sandbox, "trace.json")
    assert sandbox.trace().counts() == {"before": 10, "after": 15000}


SAMPLED = {"ZPROF_SAMPLE": "on", "ZPROF_REPORT": "report.json"}
SPINS = """import os, time
def spin(end):
    while time.process_time() < end: pass
spin(time.process_time() + 0.2)
"""


def functions(sandbox):
    return {function["name"] for function in report(sandbox)["functions"]}


def test_sampling_under_a_bare_preload_gives_one_trace_of_the_tree(sandbox):
    script = f'{sys.executable} -c "$0"; {JOBS} sets_rank_in_worker 0; exec {HOSTS}/processes leaf last'
    sandbox.run("sh", "-c", script, SPINS, **SAMPLED)
    assert (sandbox.trace().counts(), sandbox.files()) == ({"work": 1, "last": 10}, ["report.json", "trace.json"])
    assert "spin" in functions(sandbox)


def test_the_sampler_is_unseen_too(sandbox):
    assert not run_every_job(sandbox, JOBS, "sees_no_child", "plain", ZPROF_SAMPLE="on")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_sampled_program_that_drops_its_privileges():
    if subprocess.run([JOBS, "drops_privileges", "setuid"], capture_output=True).returncode:
        pytest.skip("there is no other user here")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as name:
        sandbox = Sandbox(Path(name))
        sandbox.directory.chmod(0o1777)
        errors = sandbox.run(sys.executable, "-c", SPINS + "os.setuid(65534)", **SAMPLED).stderr
        assert "cannot" not in errors
        await_file(sandbox, "report.json")
        assert "spin" in functions(sandbox)


def test_a_sampled_program_that_leaves_unseen(sandbox):
    sandbox.run(sys.executable, "-c", SPINS + "os.execve('/bin/true', ['true'], {})", **SAMPLED)
    await_file(sandbox, "report.json")
    assert "spin" in functions(sandbox)


PRELOADED = ["env", f"LD_PRELOAD={LIBRARY}"]
NORMAL_RUNS = {
    "every job": [*PRELOADED, "ZPROF_MAX_SIZE=1M", "OVPHYSX_PROFILER=report", JOBS, "use_every_job"],
    "children": [*PRELOADED, HOSTS / "processes", "spawns"],
    "execs": [*PRELOADED, HOSTS / "processes", "restarts", 3],
    "sampled": [*PRELOADED, "ZPROF_SAMPLE=on", JOBS, "fears_sigchld"],
    "sampled across an exec": [*PRELOADED, "ZPROF_SAMPLE=on", "env", JOBS, "fears_sigchld"],
    "zprof run": [ZPROF, "run", JOBS, "flushes_last"],
}


@pytest.mark.parametrize("adopter", ["subreaper", "first process"])
@pytest.mark.parametrize("way", NORMAL_RUNS)
def test_a_normal_run_leaves_no_orphan(sandbox, adopter, way):
    container = ["unshare", "-rpf", "--mount-proc"] if adopter == "first process" else []
    if sandbox.run(*container, "true", status=None, LD_PRELOAD=None).returncode:
        pytest.skip("this user may not make a pid namespace")
    result = sandbox.run(*container, JOBS, "counts_orphans", *NORMAL_RUNS[way], LD_PRELOAD=None)
    assert result.stdout == "0 orphans\n" and "cannot" not in result.stderr
    assert "trace.json" in sandbox.files() or "1,600,000" in result.stderr


def test_a_containers_first_process_is_told_why_it_is_not_sampled(sandbox):
    container = ["unshare", "-rpf", "--mount-proc"]
    if sandbox.run(*container, "true", status=None, LD_PRELOAD=None).returncode:
        pytest.skip("this user may not make a pid namespace")
    errors = sandbox.run(*container, *NORMAL_RUNS["sampled"], LD_PRELOAD=None).stderr
    assert re.search("cannot sample: .* pid 1.* `zprof run` instead", errors)


TRACER = b"""#include <sys/ptrace.h>
#include <sys/wait.h>
int main(int count) { return count > 1 ? ptrace(PTRACE_TRACEME) : waitpid(-1, 0, __WALL | WNOHANG) != -1; }"""


@pytest.mark.parametrize("launcher", [[], ["env"]])
def test_a_sampled_tracer_has_no_child_to_wait_for(sandbox, launcher):
    subprocess.run(["cc", "-xc", "-", "-o", sandbox.directory / "tracer"], input=TRACER, check=True)
    sandbox.run(*launcher, "./tracer", **SAMPLED)


def test_the_samplers_parent_does_not_make_the_program_a_launcher(sandbox):
    table = sandbox.run(JOBS, "waits_for_input", ZPROF_SAMPLE="on", OVPHYSX_PROFILER="report").stderr
    assert re.search(r"^waits_for_input .* I/O ", table, re.MULTILINE), table

"""A run that loses a recording keeps the rest, gives the true cause, and ends with status 2."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from cli.cli_support import ACTOR
from harness import ZPROF, Sandbox

FOLDER = "trace.json.zprof"
UNSAMPLED = ["--sample=off", "--counters=off"]
WITHOUT_PRIVILEGES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def run(sandbox, script, *flags, status=2, under=()):
    command = [*under, ZPROF, "run", "-o", "trace.json", *flags, "sh", "-c", script]
    errors = sandbox.run(*command, status=status, LD_PRELOAD=None).stderr
    assert "made no" not in errors
    return errors


def steps(sandbox):
    return sandbox.trace().counts().get("step", 0) if "trace.json" in sandbox.files() else 0


@pytest.mark.parametrize("flags", [[], ["--repeat=1"]])
def test_a_folder_that_is_removed_before_it_holds_anything_is_made_again(sandbox, flags):
    run(sandbox, f"rm -r {FOLDER}; {ACTOR} frames=3", *UNSAMPLED, *flags, status=0)
    assert (steps(sandbox), sandbox.files()) == (3, ["trace.json"])


def test_samples_that_went_with_the_folder_are_a_loss(sandbox):
    assert "what had been sampled" in run(sandbox, f"mv {FOLDER} gone; {ACTOR} frames=3")
    assert steps(sandbox) == 3


@pytest.mark.parametrize(
    "removal",
    [f"rm -r {FOLDER}", f"rm -r {FOLDER}; mkdir {FOLDER}", f"rm -r {FOLDER}/*.zprof", f"rm {FOLDER}/*.zprof/*"],
)
def test_one_of_two_recordings_is_removed(sandbox, removal):
    errors = run(sandbox, f"{ACTOR} frames=1; {removal}; {ACTOR} frames=2", *UNSAMPLED)
    assert "removed or replaced during the run, and 1 of 2 recordings" in errors
    assert steps(sandbox) == 2


def test_a_file_in_the_folders_place_is_left_alone(sandbox):
    assert "Not a directory" in run(sandbox, f"rm -r {FOLDER}; echo mine >{FOLDER}; {ACTOR} frames=1", *UNSAMPLED)
    assert (sandbox.directory / FOLDER).read_text() == "mine\n"


def test_the_programs_own_failure_comes_first(sandbox):
    assert "1 of 1 recordings" in run(sandbox, f"{ACTOR} frames=1; rm -r {FOLDER}; exit 5", *UNSAMPLED, status=5)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{ACTOR} descriptors=0 frames=1", "Too many open files"),
        (f"(ulimit -f 1; {ACTOR} frames=1)", "File too large"),
        (f"chmod 0 {FOLDER}; {ACTOR} frames=1; chmod 700 {FOLDER}", "Permission denied"),
    ],
)
def test_one_of_two_processes_cannot_record(sandbox, script, cause):
    errors = run(sandbox, f"{script}; {ACTOR} frames=2", under=WITHOUT_PRIVILEGES)
    assert f"a process are lost, since it could not record into {sandbox.directory / FOLDER}: {cause}" in errors
    assert steps(sandbox) == 2


@pytest.mark.parametrize(("options", "cause"), [("ro", "Read-only file system"), ("size=4k", "No space left")])
def test_a_disk_that_takes_nothing(sandbox, options, cause):
    mount = f"mount -t tmpfs -o {options} none"
    if sandbox.run("unshare", "-rm", *mount.split(), ".", status=None, LD_PRELOAD=None).returncode:
        pytest.skip("this user may not make a mount namespace")
    errors = run(sandbox, f"unshare -rm sh -c '{mount} {FOLDER}; {ACTOR} frames=1; {ACTOR} frames=1'")
    assert f"2 processes are lost, since they could not record into {sandbox.directory / FOLDER}: {cause}" in errors


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_who_cannot_reach_the_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as public:
        os.chmod(public, 0o755)
        actor, library = (shutil.copy(path, public) for path in (ACTOR, ZPROF.with_name("libzprof.so")))
        sandbox = Sandbox(Path(public, "private"))
        sandbox.directory.mkdir(0o700)
        errors = run(sandbox, f"LD_PRELOAD={library} setpriv --reuid=65534 {actor} frames=1")
        assert "a process are lost" in errors and "Permission denied" in errors


def test_a_process_that_can_record_later_is_not_lost(sandbox):
    run(sandbox, f"{ACTOR} descriptors=0 zones=4 descriptors=64 sleep=300 frames=2", status=0)
    assert (steps(sandbox), sandbox.trace().other["dropped"]) == (2, 4)


def test_a_sampled_program_under_a_bare_preload_is_not_blamed(sandbox):
    errors = sandbox.run("sh", "-c", f"mv {FOLDER} gone; true", ZPROF_SAMPLE="on").stderr
    assert "it was removed while the program ran" in errors and "made no" not in errors


@pytest.mark.parametrize("way", ["preload", "run"])
@pytest.mark.parametrize(("zones", "ending"), [(1, "exit=0"), (30_000, "exit=0"), (30_000, "crash")])
def test_a_running_process_makes_its_removed_recording_again(sandbox, way, zones, ending):
    actions = [ACTOR, "frames=3", f"shell=rm -r {FOLDER}", f"zones={zones}", "frames=2", ending]
    status = -signal.SIGSEGV if ending == "crash" else 0
    if way == "run":
        sandbox.zprof("run", "-o", "trace.json", *UNSAMPLED, *actions, status=status)
    else:
        sandbox.run(*actions, status=status)
    trace = sandbox.trace() if "trace.json" in sandbox.files() else sandbox.recover()
    assert trace.counts() == {"step": 5, "solve": 5, "collide": 5, "request": zones}
    assert (trace.other["dropped"], trace.other["processes"][0]["damage"]) == (0, None)


def test_a_new_thread_makes_it_again_too(sandbox):
    sandbox.run(ACTOR, "frames=3", f"shell=rm -r {FOLDER}", "everything")
    assert (sandbox.trace().counts()["task"], steps(sandbox), sandbox.trace().other["dropped"]) == (1, 4, 0)


def test_events_that_had_left_the_process_go_with_its_recording_and_are_counted(sandbox):
    removal = f"shell=until rm -r {FOLDER}; do :; done"  # a segment may be begun meanwhile
    actions = [ACTOR, "zones=30000", removal, "frames=2"]
    assert "older events are lost" in sandbox.zprof("run", "-o", "trace.json", *UNSAMPLED, *actions, status=2).stderr
    trace = sandbox.trace()
    assert steps(sandbox) == 2 and 0 < trace.other["dropped"] == 30_006 - trace.written()

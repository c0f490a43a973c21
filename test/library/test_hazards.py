"""Hosts and machines that make life hard for a library."""

import json
import os
import re
import shutil
import signal
import stat
import struct
import subprocess

import pytest
from harness import FIXED_ADDRESSES, HOSTS, LIBRARY, ROOT, TIMEOUT

HAZARDS = HOSTS / "hazards"
MANY = 40000  # zones, enough to start the drain thread
KIB_PER_MIB = 1024


def totals(sandbox, recording="trace.json.zprof"):
    """What a recording holds, without the cost of a whole trace."""
    sandbox.zprof("export", recording, "--to", "1ns", "-o", "totals.json")
    return sandbox.trace("totals.json").other


def test_unshare_succeeds_and_the_drain_thread_ends_when_idle(sandbox):
    sandbox.run(HAZARDS, "unshares")
    assert sandbox.trace().counts() == {"before": MANY + 10, "after": MANY}


def test_a_host_that_traps_floating_point_errors(sandbox):
    sandbox.run(HAZARDS, "traps_floating_point", ZPROF_REPORT="report.json")
    assert sandbox.trace().counts() == {"once": 1, "again": 1}
    assert sandbox.files() == ["report.json", "trace.json"]


def test_an_exit_with_no_descriptor_left(sandbox):
    errors = sandbox.run(HAZARDS, "runs_out_of_descriptors").stderr
    # Under a container's seccomp filter, it takes a descriptor to learn that a job may be started.
    trace = sandbox.recover() if "the recording stays" in errors else sandbox.trace()
    assert trace.counts() == {"before": 10} and "dropped" not in errors


def test_a_first_event_with_no_descriptor_left(sandbox):
    sandbox.run(HAZARDS, "starts_without_descriptors", 5)
    trace = sandbox.trace()
    assert (trace.counts(), trace.other["dropped"], sandbox.files()) == ({"kept": 5}, 10, ["trace.json"])


def test_a_sampled_program_that_never_records_counts_its_losses(sandbox):
    assert "events dropped: 10" in sandbox.run(HAZARDS, "starts_without_descriptors", 0, ZPROF_SAMPLE="on").stderr


@pytest.mark.parametrize("zones", [0, 200_000])
def test_a_handler_on_a_small_stack(sandbox, zones):
    settings = {"ZPROF_MAX_SIZE": "1M", "OVPHYSX_PROFILER": "report", "ZPROF_REPORT": "report.json"}
    sandbox.run(HAZARDS, "has_small_signal_stack", zones, status=signal.SIGUSR1, **settings)
    if zones:
        assert json.loads((sandbox.directory / "report.json").read_text())["zones"][0]["calls"] == zones


def test_a_handler_on_a_small_stack_with_no_memory_for_another(sandbox):
    sandbox.run(HAZARDS, "has_small_signal_stack_and_no_memory", status=signal.SIGUSR1)
    assert sandbox.recover().counts() == {"before": 10}


def test_sampling_by_signal_under_a_file_size_limit(sandbox):
    assert sandbox.run("sh", "-c", "ulimit -f 1000; /bin/echo ran", ZPROF_SAMPLE="signal").stdout == "ran\n"


def in_private_mounts(sandbox, mount, command):
    """Runs a shell command as the root of new namespaces, after a mount of its own."""
    if sandbox.run("unshare", "-rm", "sh", "-c", mount, status=None, LD_PRELOAD=None).returncode:
        pytest.skip("this user may not make a mount namespace")
    return sandbox.run("unshare", "-rm", "sh", "-c", f"{mount} && LD_PRELOAD={LIBRARY} {command}", LD_PRELOAD=None)


def test_entering_a_user_namespace(sandbox):
    if sandbox.run(HAZARDS, "enters_user_namespace", status=None, LD_PRELOAD=None).returncode:
        pytest.skip("this user may not make a user namespace")
    sandbox.run(HAZARDS, "enters_user_namespace")
    assert sandbox.trace().counts() == {"before": MANY, "after": MANY}


def test_a_kernel_that_does_not_keep_time_by_the_cycle_counter(sandbox):
    mount = "mount -t tmpfs none /sys/devices/system/clocksource"
    inner, outer = map(int, in_private_mounts(sandbox, mount, f"ZPROF_KEEP=1 {HOSTS}/abi timed").stdout.split())
    zone = sandbox.recover().zone("sleep")
    assert inner <= zone["end"] - zone["begin"] <= outer


def test_a_restart_with_the_same_pid(sandbox):
    for _ in range(2):
        in_private_mounts(sandbox, "true", f"unshare -pf sh -c '{HOSTS}/endings abruptly 9; true'")
    first, second = sandbox.recover("trace.json.old-1.zprof"), sandbox.recover()
    assert first.zone("open")["pid"] == second.zone("open")["pid"] == 2
    assert first.document["baseTimeNanoseconds"] < second.document["baseTimeNanoseconds"]


def test_a_change_of_directory_moves_nothing(sandbox):
    sandbox.run(HAZARDS, "changes_directory")
    assert (sandbox.trace().counts(), sandbox.files()) == ({"elsewhere": MANY}, ["trace.json"])


def test_reused_descriptors_get_none_of_our_bytes(sandbox):
    sandbox.run(HAZARDS, "reuses_descriptors")
    assert (sandbox.directory / "data").read_text() == "mine"
    assert sandbox.trace().counts() == {"before": MANY, "after": MANY}


def test_a_closed_stderr_raises_no_sigpipe(sandbox):
    with sandbox.start(HAZARDS, "closed_stderr_pipe") as program:
        program.stderr.close()
        program.stdin.close()
        assert program.wait(TIMEOUT) == 0
    assert sandbox.trace().counts() == {"unheard": 10}


def test_a_locale_with_a_decimal_comma(sandbox, tmp_path_factory):
    locales = tmp_path_factory.mktemp("locales")
    (locales / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    subprocess.run(["localedef", "-c", "-i", locales / "source", locales / "comma"], capture_output=True)
    if not (locales / "comma/LC_NUMERIC").exists():
        pytest.skip("localedef cannot build a locale here (install the package locales)")
    result = sandbox.run(HAZARDS, "sets_locale", "comma", LOCPATH=locales, ZPROF_REPORT="report.json")
    assert result.stdout == "1,5\n"
    assert sandbox.trace().select("C")[0]["args"] == {"value": 1.5}
    assert not re.search(r"\d,\d", (sandbox.directory / "report.json").read_text())


def test_zones_in_signal_handlers_are_written_or_counted(sandbox):
    handled = int(sandbox.run(HAZARDS, "zones_in_handlers").stdout)
    trace = sandbox.trace()
    written = len(trace.zones("handler"))
    assert written >= 1 and written + trace.other["dropped"] == handled
    assert (len(trace.zones()) - written, trace.other["unmatched_ends"]) == (100000, 0)


@pytest.mark.parametrize("order", [1, -1], ids=["zprof first", "zprof last"])
def test_another_interposer_that_replaces_malloc(sandbox, order):
    preload = ":".join([str(LIBRARY), str(HOSTS / "libinterposer.so")][::order])
    sandbox.run(HOSTS / "cplusplus", LD_PRELOAD=preload)
    assert ("tries", "throws", "malloc") in {zone["path"] for zone in sandbox.trace().zones()}
    result = sandbox.run(HOSTS / "endings", "abruptly", "_exit", status=7, LD_PRELOAD=preload)
    assert (result.stdout, sandbox.trace().counts()["closed"]) == ("interposed\n", 1000)


def test_a_host_with_its_own_json_library(sandbox):
    sandbox.run(HOSTS / "own_json")
    assert sandbox.trace().counts() == {'a "quoted" name': 1}


def test_a_file_size_limit_below_one_ring(sandbox):
    result = sandbox.run(HAZARDS, "limits_file_size", 100_000, 5000)
    assert result.stdout == "finished\n"
    assert "File too large" in result.stderr and "events dropped: 5000" in result.stderr
    assert (sandbox.trace().other["emitted"], sandbox.trace().other["dropped"]) == (5000, 5000)


def test_a_file_size_limit_below_the_trace(sandbox):
    result = sandbox.run(HAZARDS, "limits_file_size", 300_000, MANY)
    assert result.stdout == "finished\n"
    assert "trace.json: File too large" in result.stderr and "the recording stays" in result.stderr
    assert sandbox.files() == ["trace.json.zprof"]
    assert sandbox.recover().counts() == {"zone": MANY}


def test_a_full_disk(sandbox):
    (sandbox.directory / "small").mkdir()
    command = f"ZPROF_OUTPUT=small/trace.json {HAZARDS} interrupted 100000 && cp -r small/* ."
    result = in_private_mounts(sandbox, "mount -t tmpfs -o size=700k none small", command)
    assert result.stdout == "ready\nfinished\n"
    assert "No space left on device" in result.stderr
    trace = sandbox.recover()
    assert 0 < trace.other["dropped"] == 200001 - trace.written()
    assert f"events dropped: {trace.other['dropped']}" in result.stderr


def test_a_disk_that_fails_for_a_while_leaves_a_well_formed_trace(sandbox):
    recording, hidden = sandbox.directory / "trace.json.zprof", sandbox.directory / "hidden"
    with sandbox.start(HAZARDS, "outage", 30000) as program:
        for source, target in ((recording, hidden), (hidden, recording)):
            program.stdout.readline()
            source.rename(target)
            program.stdin.write("\n")
            program.stdin.flush()
        assert "events dropped" in program.communicate()[1]
    trace = sandbox.trace()
    assert trace.other["emitted"] == 30004 == trace.written() + trace.other["dropped"]
    assert trace.zone("after")["path"] == ("began in the outage", "after")
    assert trace.zone("began in the outage")["args"] == {"clipped": True}
    assert trace.zone("ends in the outage")["args"] == {}


def test_a_vanished_directory(sandbox):
    (sandbox.directory / "out").mkdir()
    with sandbox.start(HAZARDS, "interrupted", 1000, ZPROF_OUTPUT="out/trace.json") as program:
        program.stdout.readline()
        shutil.rmtree(sandbox.directory / "out")
        output, errors = program.communicate("\n")
    assert (program.returncode, output) == (0, "finished\n")
    assert "No such file or directory" in errors and "events dropped: 2001" in errors


@pytest.mark.parametrize(
    ("scenario", "threads", "most_mib"), [("short_threads", 20000, 32), ("live_threads", 1000, 80)]
)
def test_many_threads_stay_within_their_memory(sandbox, scenario, threads, most_mib):
    peak_kib = int(sandbox.run(HAZARDS, scenario, threads).stdout)
    assert peak_kib < most_mib * KIB_PER_MIB
    assert sandbox.trace().counts() == {"brief": 2 * threads}


def test_millions_of_names_stay_within_their_memory(sandbox):
    result = sandbox.run(HAZARDS, "distinct_names", 2_500_000, ZPROF_KEEP=1, OVPHYSX_PROFILER="report")
    assert int(result.stdout) < 96 * KIB_PER_MIB
    assert result.stderr.count("no room for more names") == 1
    other = totals(sandbox)
    assert (other["emitted"], other["dropped"]) == (2_500_000, 0)
    assert 0 < 2_500_000 - other["names_unstored"] < 2**20


def test_recordings_are_private(sandbox):
    sandbox.run("sh", "-c", f"umask 0; {HOSTS}/abi busy 1 100000", ZPROF_KEEP=1)
    recording = sandbox.directory / "trace.json.zprof"
    assert stat.S_IMODE(recording.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in recording.iterdir()} == {0o600}


def test_links_at_our_own_names_are_not_followed(sandbox):
    victim = sandbox.directory / "victim"
    victim.mkdir()
    (victim / "state").write_text("precious")
    (sandbox.directory / "trace.json.zprof").symlink_to(victim)
    script = (
        f"ln -s victim/state trace.$$.json.$$.partial; ln -s victim/state trace.$$.json; exec {HOSTS}/abi everything"
    )
    sandbox.run("sh", "-c", script)
    assert [(path.name, path.read_text()) for path in victim.iterdir()] == [("state", "precious")]
    (written,) = [path for path in sandbox.directory.glob("trace.*.json") if not path.is_symlink()]
    assert sandbox.trace(written.name).other["emitted"] == 9


def test_a_set_uid_program_ignores_the_settings(sandbox):
    if os.geteuid() != 0 or os.statvfs(sandbox.directory).f_flag & os.ST_NOSUID:
        pytest.skip("this user or file system cannot make a set-uid program")
    program = sandbox.directory / "linked"
    compile_flags = ["-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/preload/include", "-pthread", "-o", program]
    link_flags = ["-Wl,--no-as-needed", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-ldl"]
    subprocess.run(["cc", ROOT / "test/hosts/processes.c", *compile_flags, *link_flags], check=True)
    sandbox.run(program, "leaf", "linked", LD_PRELOAD=None)
    assert sandbox.trace().counts() == {"linked": 10}
    # Set-gid is the same secure mode to the loader, and leaves the program able to write here.
    os.chown(program, -1, 12345)
    program.chmod(0o2755)
    result = sandbox.run(program, "leaf", "privileged", LD_PRELOAD=None)
    assert (result.stderr, sandbox.trace().counts()) == ("", {"linked": 10})


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_host_built_with_a_sanitizer(sandbox, sanitizer):
    flags = ["-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/preload/include", f"-fsanitize={sanitizer}", "-pthread"]
    subprocess.run(["cc", ROOT / "test/hosts/abi.c", *flags, "-o", sandbox.directory / "host", "-ldl"], check=True)
    sandbox.run(*FIXED_ADDRESSES, "./host", "busy", 2, MANY // 2, OVPHYSX_PROFILER="trace,report")
    assert sandbox.trace().counts() == {"outer": MANY, "inner": MANY}


def make_dynamic_section_read_only(library):
    """The loader then leaves the addresses in it as they were linked."""
    image, pt_dynamic, readable = bytearray(library.read_bytes()), 2, 4
    (first,), (size, count) = struct.unpack_from("Q", image, 32), struct.unpack_from("HH", image, 54)
    (header,) = [
        at for at in range(first, first + size * count, size) if image[at : at + 4] == bytes([pt_dynamic, 0, 0, 0])
    ]
    struct.pack_into("I", image, header + 4, readable)
    library.write_bytes(image)


@pytest.mark.parametrize(("hashes", "is_read_only"), [("gnu", True), ("sysv", True), ("both", False)])
def test_a_library_that_is_linked_above_where_it_is_loaded(sandbox, hashes, is_read_only):
    library = sandbox.directory / "libvdso_like.so"
    flags = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-Ttext-segment=0xffffffffff700000,--hash-style={hashes}"]
    subprocess.run(["cc", ROOT / "test/hosts/libvdso_like.c", *flags, "-o", library], check=True)
    if is_read_only:
        make_dynamic_section_read_only(library)
    sandbox.run(HOSTS / "processes", "leaf", "work", LD_PRELOAD=f"{LIBRARY}:{library}", ZPROF_AUTO="all")
    assert sandbox.trace().counts() == {"work": 10}

"""A sampled process notes which thread ends a wait on a futex, and no other process is touched."""

import contextlib
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, ZPROF

HERE = Path(__file__).parent
WAKES = BUILD / "sampling/wakes"
RUN = [ZPROF, "run", "--"]
RUSTC = Path("/usr/bin/rustc")  # the one from rustup needs the home folder, which a clean room lacks
CLOCK = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
pytestmark = pytest.mark.skipif(
    not CLOCK.exists()
    or CLOCK.read_text().strip() not in ("tsc", "arch_sys_counter")
    or [int(part) for part in platform.libc_ver()[1].split(".")] < [2, 34],
    reason="wakes need the cycle counter and glibc 2.34",
)


def tell(process, line=""):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def named_wakers(sandbox, command, ways, **variables):
    """For each way that is noted, whether the log names the true waker, or None if it names nobody."""
    answers, reader = [], None
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(sandbox.start(*command, **{"LD_PRELOAD": None, **variables}))
        for _ in range(ways):
            pid, waiter, waker = host.stdout.readline().split()
            reader = reader or stack.enter_context(sandbox.start(BUILD / "sampling/wake_reader", pid, LD_PRELOAD=None))
            assert tell(reader, waiter) == "blocked"
            assert tell(host) == "done"
            named = tell(reader)
            if waker != "-1":
                answers.append(None if named == "0" else named == waker)
        errors = host.communicate()[1]
        assert host.returncode == 0, errors
    return answers


@pytest.mark.parametrize("scenario", [["every_way"], ["forked"], ["loaded", BUILD / "sampling/libwakes.so"]])
def test_c(sandbox, scenario):
    assert named_wakers(sandbox, [*RUN, WAKES, *scenario], 8) == [True] * 7


def test_under_a_bare_preload(sandbox):
    assert named_wakers(sandbox, [WAKES, "every_way"], 8, LD_PRELOAD=LIBRARY, ZPROF_SAMPLE="on") == [True] * 7


def test_cplusplus(sandbox):
    assert named_wakers(sandbox, [*RUN, BUILD / "sampling/wakes_cpp"], 5) == [True] * 5


@pytest.mark.skipif(not RUSTC.exists(), reason="needs the package rustc")
def test_rust(sandbox):
    subprocess.run([RUSTC, "--edition=2021", HERE / "wakes.rs", "-o", sandbox.directory / "wakes"], check=True)
    assert named_wakers(sandbox, [*RUN, "./wakes"], 3) == [True] * 3


def test_python(sandbox):
    assert named_wakers(sandbox, [*RUN, sys.executable, HERE / "wakes.py"], 3) == [True] * 3


def test_a_process_that_is_not_sampled_is_left_alone(sandbox):
    assert named_wakers(sandbox, [WAKES, "every_way"], 8, LD_PRELOAD=LIBRARY) == [None] * 7
    assert "libzprof" in sandbox.zprof("run", "--", WAKES, "owner_of_post").stdout.splitlines()[0]
    for result in (
        sandbox.zprof("run", "--sample", "off", "--", WAKES, "owner_of_post"),
        sandbox.run(WAKES, "owner_of_post"),
        sandbox.run(WAKES, "owner_of_post", ZPROF_COUNTERS="device"),
    ):
        assert "libc.so" in result.stdout.splitlines()[0]


def test_a_command_without_threads_is_left_alone(sandbox):
    assert "zprof-wakes" not in sandbox.zprof("run", "--", "sed", "", "/proc/self/maps").stdout


def test_another_wrapper_keeps_libc_to_itself(sandbox):
    source = """
        #include <dlfcn.h>
        #include <stdio.h>
        int sem_post(void *semaphore) { return 0; }
        int main(void)
        {
            Dl_info info;
            dladdr(dlsym(RTLD_DEFAULT, "pthread_cond_signal"), &info);
            puts(info.dli_fname);
            return !dlopen(NULL, RTLD_NOW);
        }
    """
    build = ["cc", "-D_GNU_SOURCE", "-rdynamic", "-xc", "-", "-o", sandbox.directory / "wraps"]
    subprocess.run(build, input=source, text=True, check=True)
    assert "libc.so" in sandbox.zprof("run", "--", "./wraps").stdout.splitlines()[0]

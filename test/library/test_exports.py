"""What the library shows to, and needs from, every process that it is loaded into."""

import re
import subprocess

from harness import LIBRARY, ROOT

WRAPPED = {"_exit", "_Exit", "kill", "syscall", "getenv", "unshare", "setns", "daemon", "__register_atfork"}
WRAPPED |= {
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execvp",
    "execvpe",
    "fexecve",
    "posix_spawn",
    "posix_spawnp",
}
WRAPPED |= {"setuid", "seteuid", "setreuid", "setresuid", "setfsuid", "chroot", "mlockall"}
WRAPPED |= {"__asan_default_options", "__tsan_default_suppressions"}
ENTRY_POINTS = {
    "zprof_api_table",
    "InitializeInjection",
    "InitializeInjectionNvtx2",
    "InitializeInjectionNvtxExtension",
}
ENTRY_POINTS |= {
    f"kokkosp_{edge}_{kind}"
    for edge in ("begin", "end")
    for kind in ("parallel_for", "parallel_reduce", "parallel_scan", "deep_copy")
}
ENTRY_POINTS |= {"kokkosp_push_profile_region", "kokkosp_pop_profile_region", "kokkosp_request_tool_settings"}
HOOK = r"(__)?cuda\w+@libcudart\.so\.1[23]|cupti\w+@libcupti\.so\.1[23]"


def tool(*command):
    return subprocess.run([*command, LIBRARY], capture_output=True, text=True, check=True).stdout


def test_the_export_list():
    header = (ROOT / "preload/include/zprof.h").read_text().partition("struct zprof_site {")[0]
    declared = set(re.findall(r"^ZPROF_FUNCTION .*?(zprof_\w+)\(", header, re.MULTILINE))
    symbols = {line.split()[2] for line in tool("nm", "-D", "--defined-only").splitlines() if line.split()[1] != "A"}
    # One @: a hook is never the default version, so that it cannot make CUDA look present.
    hooks = {symbol for symbol in symbols if re.fullmatch(HOOK, symbol)}
    assert len(declared) > 20 and hooks
    assert symbols - hooks == WRAPPED | {name + "@@ZPROF_1" for name in declared | ENTRY_POINTS}


def test_it_needs_only_glibc_and_not_its_libm():
    """Loading libm would slow every start; preload/math_link.c has what the reader uses."""
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d")))
    assert {name for name in needed if not name.startswith("ld-linux")} <= {
        "libc.so.6",
        "libdl.so.2",
        "libpthread.so.0",
    }


def test_it_has_nothing_of_sqlite():
    assert "sqlite3_" not in tool("nm") + tool("nm", "-D")


def test_its_thread_local_storage_is_a_few_words():
    (size,) = re.findall(r"^\s*TLS(?:\s+\S+){4}\s+(\S+)", tool("readelf", "-lW"), re.MULTILINE)
    assert int(size, 16) <= 128

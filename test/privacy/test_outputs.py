"""Real programs run under a made-up home with made-up secrets, and no output shows either."""

import base64
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import pytest
from cli.cli_support import ACTOR, report_of, saved
from double.harness import DOUBLE, double_variables
from harness import LIBRARY, ROOT, ZPROF, Sandbox
from pftrace.decoder import fields
from sampling.sampled import native_flags
from traces.support import report_on, slice_of

USER = "mwangari"
PRIVATE = re.compile(rb"mwangari|madeup\d")
TRAIN = """\
import ctypes, gc, os, time, helper
runtime, memory = ctypes.CDLL("libcudart.so.13"), ctypes.c_void_p()
runtime.cudaMalloc(ctypes.byref(memory), 8)
runtime.cudaMemcpy(memory, b"12345678", 8, 1)
gc.collect()
helper.spin()
exec(compile(open(helper.__file__).read() + "spin()", f"/tmp/torchinductor_{os.environ['USER']}/kernel.py", "exec"))
"""
HELPER = """\
import time
def spin():
    end = time.thread_time() + 0.13
    while time.thread_time() < end:
        sum(range(1000))
"""
JOB = """\
"$HOME/work/app" -p"$KEY" --key "$KEY" &
TITLE="$KEY worker" ./app "a title needs room" &
"$HOME/venv/bin/python" "$HOME/work/train.py" "postgres://u:$KEY@db.invalid/"
wait
"""


@pytest.fixture
def home(tmp_path):
    """A sandbox in ~/work. HOME is a link, as on many clusters."""
    work = tmp_path / "disk" / f"u-{USER}" / "work"
    work.mkdir(parents=True)
    (tmp_path / USER).symlink_to(work.parent)
    box = Sandbox(work)
    box.variables = {"HOME": tmp_path / USER, "USER": USER, "KEY": "madeup1", **double_variables()}
    shutil.copy(Path(__file__).with_name("app.c"), work)
    flags = ["-g", "-pthread", f"-I{ROOT}/preload/include", DOUBLE / "cudart13/libcudart.so.13", LIBRARY]
    flags.append(f"-Wl,-rpath,{LIBRARY.parent}")
    box.run("cc", work / "app.c", "-o", "app", *flags, LD_PRELOAD=None, **double_variables())
    return box


def unpacked(path):
    """All that a file holds, with whatever is compressed inside it."""
    content = path.read_bytes()
    content = gzip.decompress(content) if path.suffix == ".gz" else content
    if path.suffix == ".pftrace":
        return b"".join(zlib.decompress(fields(packet)[50][0]) for packet in fields(content)[1])
    return content + b"".join(zlib.decompress(base64.b64decode(it)) for it in re.findall(rb'"data":"(.*?)"', content))


def all_views(box, source, **variables):
    """Every output that can be made of `source`, by its name."""
    files = ["v.json", "v.json.gz", "v.pftrace", "v.folded", "v.html", "v.sqlite", "v.pprof"]
    for name in files:
        box.zprof("export", source, "-o", name, **variables)
    box.zprof("diff", source, source, "-o", "diff.html", **variables)
    views = {name: unpacked(box.directory / name) for name in [*files, "diff.html"]}
    for command in ("report", source), ("diff", source, source), ("check", "--baseline", source, "--current", source):
        for form in [[], ["--markdown"], ["--json"]][: 2 if command[0] == "check" else 3]:
            output = box.zprof(*command, *form, status=None, **variables).stdout
            assert output, command
            views[" ".join([command[0], *form])] = output.encode()
    return views


def leaks(views):
    return {name: found[0] for name, view in views.items() if (found := PRIVATE.search(view))}


def test_no_output_shows_a_secret_or_the_home(home):
    work, venv = home.directory, home.directory.parent / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "helper.py").write_text(HELPER)
    (work / "train.py").write_text(TRAIN)
    flags = ["-o", work / "t.json", "--report", work / "r.json", "--keep", "--auto", "all", "--backtrace", "all"]
    flags += ["--cupti", shutil.copy(DOUBLE / "cupti13/libcupti.so.13", work), *native_flags()]
    table = home.zprof("run", *flags, "sh", "-c", JOB, "madeup2", **home.variables).stderr
    views = all_views(home, work / "t.json.zprof", **home.variables)
    views |= {name: unpacked(work / name) for name in ("t.json", "r.json")}
    views["table"] = re.sub(r"(?m)^zprof: .*", "", table).encode()  # messages say where the files are
    assert not leaks(views) and all(b"~/work/app.c" in views[name] for name in ("v.sqlite", "v.pprof"))
    assert not [path for path in work.glob("t.json.zprof/*/*") if b"madeup" in path.read_bytes()]

    report = saved(home, "r.json")
    commands = sorted(re.sub("#.*", "#", process["command"]) for process in report["processes"])
    assert commands == ["app #", "~/venv/bin/python ~/work/train.py <1 hidden> #", "~/work/app <3 hidden> #"]
    files = {function["file"] for function in report["functions"]}
    assert {"~/work/app.c", "/tmp/torchinductor_~/kernel.py"} <= files
    assert any(re.fullmatch("~/venv/lib/.*/helper.py", file or "") for file in files)
    assert {site["site"]["file"] for site in report["memcpy_sites"]} == {"~/work/app.c", "~/work/train.py"}
    # Another user reads it.
    assert not PRIVATE.search(home.zprof("report", "t.json.zprof", "--json", HOME="/").stdout.encode())


def test_a_process_whose_variables_cannot_be_read_has_its_users_home(home):
    libraries = f"LD_LIBRARY_PATH={home.variables['LD_LIBRARY_PATH']}"
    home.zprof("run", "-o", "t.json", "--keep", "env", "-i", libraries, "./app", **home.variables)
    report = home.zprof("report", "t.json.zprof", "--json", HOME="/").stdout
    assert "~/work/app.c" in report and USER not in report


@pytest.mark.parametrize("how", ["variable", "flag"])
def test_all_hides_nothing(home, how):
    if how == "flag":
        home.zprof("run", "--arguments", "all", "--report", "r.json", "./app", "madeup1", **home.variables)
    else:
        home.run("./app", "madeup1", ZPROF_REPORT="r.json", ZPROF_ARGUMENTS="all", **home.variables)
    report = report_of(home, "r.json")
    assert report["run"]["command"] == "./app madeup1"
    assert report["memcpy_sites"][0]["site"]["file"] == str(home.directory / "app.c")


@pytest.mark.parametrize("arguments", ["safe", "all"])
def test_attach_hides_a_title(sandbox, arguments):
    program = "import ctypes; ctypes.CDLL(None).prctl(15, b'madeup1'); print(flush=True); input()"
    pipe = subprocess.PIPE
    with subprocess.Popen(["madeup2", "-c", program], executable=sys.executable, stdin=pipe, stdout=pipe) as target:
        target.stdout.readline()
        flags = ["--duration", "100ms", "--report", "r.json", "-o", "t.json"]
        table = sandbox.zprof("attach", target.pid, *flags, ZPROF_ARGUMENTS=arguments).stderr
        target.communicate(b"\n")
    views = {"table": table.encode(), **{name: unpacked(sandbox.directory / name) for name in ("r.json", "t.json")}}
    assert set(leaks(views)) == (set(views) if arguments == "all" else set())
    assert arguments == "all" or saved(sandbox, "r.json")["observed"][0]["program"].startswith("python")


def test_checks_commands_stay_out_of_its_verdict(sandbox):
    commands = [
        "--run-baseline",
        f"KEY=madeup1 {ACTOR} frames=2",
        "--run-current",
        f"KEY=madeup2 {ACTOR} frames=2 open=x crash; true",
    ]
    result = sandbox.zprof("check", *commands, "--runs", 10, "--markdown", status=None)
    assert "run 1 of --run-" in result.stdout and "madeup" not in result.stdout, result.stderr


def test_an_earlier_releases_recording_shows_only_its_program(sandbox):
    with tarfile.open(ROOT / "test/formats/version-1.tar.xz") as archive:
        archive.extractall(sandbox.directory)
    whole = json.loads(sandbox.zprof("report", "gpu.zprof", "--json", ZPROF_ARGUMENTS="all").stdout)["run"]["command"]
    first, _ = whole.split(" ", 1)
    for source in "gpu.zprof", "gpu.report.json":
        report = json.loads(sandbox.zprof("report", source, "--json", HOME="/").stdout)
        assert report["run"]["command"] == report["processes"][0]["command"] == f"{first} <hidden>"


def test_an_earlier_releases_trace_and_report_lose_their_secrets(sandbox):
    described = {"trace_pid": 1, "pid": 1, "command": f"/home/{USER}/app --key madeup1"}
    events = [slice_of(f"/home/{USER}/train.py(3): step", 0, 9)]
    report = report_on(sandbox, {"traceEvents": events, "otherData": {"processes": [described]}})
    assert report["run"]["command"] == "~/app <hidden>" and not leaks(all_views(sandbox, "in.json"))
    report = json.loads(sandbox.zprof("report", "in.json", "--json", ZPROF_ARGUMENTS="all").stdout)
    del report["run"]["arguments"]
    (sandbox.directory / "old.json").write_text(json.dumps(report))
    assert report["run"]["command"] == described["command"]
    assert not PRIVATE.search(sandbox.zprof("report", "old.json", "--json").stdout.encode())
    sandbox.zprof("check", "--baseline", "old.json", "--current", "in.json")


NAMES = {
    "/home/bo/a/model.py(4): f": "~/a/model.py(4): f",
    "<lambda at /Users/bo/a.cc:3>": "<lambda at ~/a.cc:3>",
    "read /u/al, /u/al/x and /u/al.": "read ~, ~/x and ~.",
    "/mnt/u/al/x": "/mnt/~/x",
    "/lustre/scratch/al/x.py": "/lustre/scratch/~/x.py",
    **{
        name: name
        for name in ("GET /home/feed/items", "/u/alice/x.py", "/srv/home/views/a.py", "/home", "a/", "/api/al/x")
    },
}


def test_a_home_is_hidden_and_what_only_looks_like_one_is_not(sandbox):
    events = [slice_of(name, 10 * index, 5) for index, name in enumerate(NAMES)]
    (sandbox.directory / "in.json").write_text(json.dumps(events))
    sandbox.zprof("export", "in.json", "-o", "trace.json", HOME="/u/al/")
    assert [zone["name"] for zone in sandbox.trace().zones()] == list(NAMES.values())


HOSTILE = "a\x1b[2J\x07\x7f\x9b\u202e;\n\tb"


def test_a_name_stays_text_in_every_output(sandbox):
    program = f"{HELPER}spin.__code__ = spin.__code__.replace(**dict.fromkeys(KEYS, {HOSTILE!r})); spin()"
    program += "\nimport ctypes; own = ctypes.CDLL(None); own.zprof_zone_begin(b'to check'); own.zprof_zone_end()"
    keys = ["co_name", "co_filename", *["co_qualname"] * (sys.version_info >= (3, 11))]
    script = sandbox.directory / HOSTILE
    script.write_text(program.replace("KEYS", repr(keys)))
    flags = ["-o", "t.json", "--keep", "--auto", "gc", *native_flags()]
    views = {"table": sandbox.zprof("run", *flags, sys.executable, script).stderr.encode()}
    views |= all_views(sandbox, "t.json.zprof")
    assert b"a?[2J????:??b (" in views["v.folded"]
    assert b"a?[2J????;??b" in views["v.pprof"] and HOSTILE.encode() in views["v.sqlite"]
    for name, view in views.items():
        if name.endswith(("json", ".gz")):
            json.JSONDecoder().raw_decode(view.decode(errors="replace"))
        elif not name.endswith((".pftrace", ".html", ".sqlite", ".pprof")):
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", view.decode()), name


@pytest.mark.parametrize("name", ["it's café", "caf\udce9 7", "a\n'\\b\x1b", "\udced\udca0\udc80"])
def test_the_recovery_command_works_in_any_folder(tmp_path, name):
    (tmp_path / name).mkdir()
    box = Sandbox(tmp_path / name)
    line = box.run(ACTOR, "frames=1", "crash", status=None).stderr.splitlines()[0]
    assert line.isprintable() and "\ufffd" not in line
    (box.directory / "trace.json").unlink(missing_ok=True)
    path = f"{ZPROF.parent}:{os.environ['PATH']}"
    box.run("bash", "-c", line[line.index("zprof export") :], LD_PRELOAD=None, PATH=path)
    assert box.trace().zone("step")

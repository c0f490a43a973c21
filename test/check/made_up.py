"""Makes up reports, and runs zprof check on them."""

import json
import re

US = 1000
MS = 1000 * US
FRAMES = 50
COUNTS = ("launches", "syncs", "copies", "copy_bytes", "allocations")
LOSSES = (
    *("dropped", "unmatched_ends", "zones_too_deep", "names_cut", "names_unstored"),
    *("gpu_records_dropped", "gpu_bad_timestamps", "gpu_records_missing"),
)
KERNEL = "void physics::integrate<float>(float*, int)"

# Each zone's own figures in a frame, without its children's.
PROGRAM = {
    "step": {"ns": 200 * US, "syncs": 1},
    "step/collide": {"ns": 3 * MS},
    "step/solve": {"ns": 1 * MS},
    "step/solve/relax": {"ns": 4 * MS, "launches": 2, "gpu_ns": 2 * MS},
    "step/solve/upload": {"ns": 500 * US, "copies": 1, "copy_bytes": 1 << 20},
}


def changed(changes, program=PROGRAM):
    """The program with some zones' figures replaced or added; None removes a zone."""
    merged = {path: {**program.get(path, {}), **(figures or {})} for path, figures in {**program, **changes}.items()}
    return {path: figures for path, figures in merged.items() if changes.get(path, True)}


def scaled(factors, program=PROGRAM):
    return changed({path: {"ns": program[path]["ns"] * factor} for path, factor in factors.items()}, program)


def distribution(ns, spread, frames, tail_ns=0):
    if not ns:
        return None
    steps = {"min": 0, "p10": 0, "p25": 0.25, "p50": 0.5, "p75": 1, "p95": 2, "max": 3, "mean": 0.5}
    times = {key: round(ns * (1 + spread * step)) for key, step in steps.items()}
    return {"n": frames, **times, "mean": times["mean"] + tail_ns}


def row(figures, own_ns, spread, frames):
    """A zone's row, or the frames'. `tail_ns` is time that a few slow frames add to the mean."""
    per_frame = {"frames": frames, "calls": 1, **{key: figures(key) for key in COUNTS}}
    per_frame["total_ns"] = distribution(figures("ns"), spread, frames, figures("tail_ns"))
    per_frame["self_ns"] = distribution(own_ns, spread, frames)
    for key in "gpu_ns", "sync_ns":
        per_frame[key] = distribution(figures(key), spread, frames)
    totals = {key: figures(key) * frames for key in (*COUNTS, "gpu_ns")}
    times = {"total_ns": figures("ns") * frames, "self_ns": own_ns * frames}
    return {"calls": frames, **times, **totals, "per_frame": per_frame}


def report(program=PROGRAM, kernel_ns=2 * MS, kernel_calls=2, spread=0.01, frames=FRAMES, **run):
    def within(path):
        inner = [figures for other, figures in program.items() if f"{other}/".startswith(f"{path}/")]
        return lambda key: sum(figures.get(key, 0) for figures in inner)

    kernel = row(lambda key: kernel_ns if key == "ns" else 0, 0, spread, frames)
    kernel["per_frame"]["calls"] = kernel_calls
    return {
        "format": "zprof-report",
        "version": 1,
        "run": {
            "gpu": "ok",
            "hardware": {"cpu": "made-up CPU", "gpus": ["made-up GPU"]},
            "begin_ns": 0,
            **dict.fromkeys(LOSSES, 0),
            **run,
        },
        "frames": {"source": "root", "name": "step", "count": frames, **row(within("step"), 0, spread, frames)},
        "zones": [
            {"path": path.split("/"), **row(within(path), figures.get("ns", 0), spread, frames)}
            for path, figures in program.items()
        ],
        "kernels": [{"name": KERNEL, **kernel}] if kernel_ns else [],
        "api": [],
        "processes": [],
    }


def sampled(document, hot=None, waits=None, queued=None):
    """Adds samples. The arguments give, by zone, its functions' times, or its time blocked or queued, in a frame."""
    frames = document["frames"]["count"]

    def functions(within):
        inner = [times for path, times in (hot or {}).items() if f"{path}/".startswith(within)]
        return [{"name": name, "self_ns": ns * frames} for times in inner for name, ns in times.items()]

    def total(times, within):
        return sum(ns * frames for path, ns in (times or {}).items() if f"{path}/".startswith(within))

    for zone in document["zones"]:
        within = "/".join(zone["path"]) + "/"
        zone.update(hot=functions(within), wait_ns=total(waits, within), runnable_ns=total(queued, within))
    return {**document, "sampling": {"rate_hz": 1000}, "functions": functions("")}


def repeated(reports):
    return {**reports[0], "runs": reports}


def interleaved(pairs):
    """The two sides, from pairs of programs that ran in turn."""
    return [
        repeated([report(pair[side], begin_ns=(2 * number + side) * 10**9) for number, pair in enumerate(pairs)])
        for side in (0, 1)
    ]


def budget(**fields):
    return {"format": "zprof-budget", "version": 1, **fields}


class Outcome:
    def __init__(self, result):
        self.status, self.stdout, self.stderr = result.returncode, result.stdout, result.stderr
        self.text = " ".join(result.stdout.split())
        self.blamed = re.findall(r"^(?:  |- )(\S.*?): ", result.stdout, re.MULTILINE)

    def assert_refused(self, *phrases):
        """Status 2, and one line that has each phrase."""
        assert (self.status, self.stdout, self.stderr.count("\n")) == (2, "", 1), self.stdout + self.stderr
        assert all(phrase in self.stderr for phrase in phrases), self.stderr


def check(sandbox, baseline, current, *flags, budget=None):
    """Each file is a document, or its bytes; None leaves it out."""
    arguments = []
    for name, content in {"baseline": baseline, "budget": budget, "current": current}.items():
        if content is not None:
            path = sandbox.directory / f"{name}.json"
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
            arguments += [f"--{name}", path.name]
    outcome = Outcome(sandbox.zprof("check", *arguments, *flags, status=None))
    assert outcome.status in (0, 1, 2) and (outcome.status != 0 or not outcome.blamed), outcome.stderr
    assert outcome.status != 1 or outcome.blamed
    return outcome

"""Compiling, too many threads and quotas, on made-up samples."""

import json

import pytest
from analysis.machine import finding, kinds
from harness import BUILD

WORKING, SPINNING = 0, 2
CORES, THROTTLED = 64, 65
MS = 1_000_000
JAX = "@/v/site-packages/jax/pjit.py:1"


class Job:
    def __init__(self):
        self.lines, self.now = [], {}

    def fact(self, key, text, pid=1):
        self.lines.append(f"fact {pid} {key} {text}")

    def run(self, ms, stack, pid=1, tid=None, queued_ms=0, state=WORKING):
        """Takes `ms` of the CPU, and queues for `queued_ms` before each sample of 2 ms."""
        tid = tid or pid
        for _ in range(ms // 2):
            self.now[tid] = self.now.get(tid, 1_000_000) + 2000 + 1000 * queued_ms
            self.lines.append(f"sample {pid} {tid} {self.now[tid]} 2000 {1000 * queued_ms} {state} {stack}")

    def compile(self, line, ms=400):
        caller = f"train@train.py:{line};cache_miss{JAX}"
        self.run(ms // 4, f"{caller};trace_to_jaxpr{JAX};model@train.py:3")
        self.run(4, caller)
        self.run(ms // 4, f"{caller};_pjit_lower{JAX};lower_sharding_computation{JAX}")
        self.run(ms // 4, f"{caller};MeshComputation.compile{JAX};compile_or_get_cached{JAX}")
        self.run(8, f"compile_or_get_cached{JAX}")  # misread
        self.run(ms // 4 - 8, f"{caller};MeshComputation.compile{JAX};compile_or_get_cached{JAX}")

    def report(self, sandbox):
        (sandbox.directory / "in").write_text("\n".join(self.lines) + "\n")
        return json.loads(sandbox.run(BUILD / "analysis/paper_job", "in", LD_PRELOAD=None).stdout)


@pytest.mark.parametrize("between_ms", [0, 100])
def test_compiling_again_is_counted_and_the_first_time_is_no_part_of_the_saving(sandbox, between_ms):
    job = Job()
    for _ in range(5):
        job.compile(line=20)
        job.run(between_ms, "train@train.py:21")
    job.run(200, "train@train.py:22")
    report = job.report(sandbox)
    (site,) = report["compiles"]
    assert [site[key] for key in ("compiler", "name", "line", "times", "repeats")] == ["JAX", "train", 20, 5, 4]
    again = finding(report, "recompiles")
    assert (again["place"], again["phase"]) == ("train.py:20", "steady")
    assert again["saving_ns"] == pytest.approx(1600 * MS, rel=0.01)
    assert "4 more times" in again["message"] and "JAX_" in again["advice"]


def test_compiling_once_for_each_call_is_start_up(sandbox):
    job = Job()
    for line in 20, 21, 22:
        job.compile(line)
    job.run(1000, "train@train.py:23")
    report = job.report(sandbox)
    assert kinds(report) == ["first_compile"]
    first = finding(report, "first_compile")
    assert first["phase"] == "startup" and first["saving_ns"] == pytest.approx(1200 * MS, rel=0.02)


def team(threads, cores, queued_ms, spins=False, processes=1, shares_cores=True):
    job = Job()
    for pid in range(100, 100 * (processes + 1), 100):
        job.fact(CORES, f"{cores} {0 if shares_cores else pid}", pid)
        for tid in range(pid, pid + threads):
            for _ in range(4000 // (4 * (2 + queued_ms))):
                job.run(6, "main@app:1;relax@app:2", pid, tid, queued_ms)
                job.run(
                    2,
                    "main@app:1;wait@libgomp.so.1:0" if spins else "main@app:1",
                    pid,
                    tid,
                    queued_ms,
                    SPINNING * spins,
                )
    return job


def test_teams_that_spin_on_too_few_cores_gain_what_they_waste(sandbox):
    report = team(threads=8, processes=2, cores=4, queued_ms=6, spins=True).report(sandbox)
    assert kinds(report) == ["too_many_threads"]
    crowded = finding(report, "too_many_threads")
    assert "16 of" in crowded["message"] and "2 processes" in crowded["message"] and "4 cores" in crowded["message"]
    assert crowded["advice"] == "Set OMP_NUM_THREADS to 2."
    assert crowded["saving_ns"] == pytest.approx(1000 * MS, rel=0.1)


def test_threads_that_only_take_turns_have_no_saving(sandbox):
    assert finding(team(threads=8, cores=2, queued_ms=6).report(sandbox), "too_many_threads")["saving_ns"] is None


@pytest.mark.parametrize("processes", [1, 4])
def test_other_programs_that_take_the_cores_are_not_the_jobs_threads(sandbox, processes):
    job = team(threads=4, cores=4, queued_ms=6, spins=True, processes=processes, shares_cores=False)
    assert kinds(job.report(sandbox)) == ["spin_wait"]


@pytest.mark.parametrize("throttled_ms, saving_ms", [(1000, 1000), (3800, 3000), (100, None)])
def test_a_quota_saves_the_time_in_the_queue_that_it_explains(sandbox, throttled_ms, saving_ms):
    job = team(threads=2, cores=8, queued_ms=6)
    job.fact(THROTTLED, f"{2 * throttled_ms * MS} 500", 100)
    report = job.report(sandbox)
    assert kinds(report) == ["cpu_quota"] * bool(saving_ms)
    if saving_ms:
        assert finding(report, "cpu_quota")["saving_ns"] == pytest.approx(saving_ms * MS, rel=0.05)
        assert "0.5 cores" in finding(report, "cpu_quota")["message"]

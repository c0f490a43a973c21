"""The answer for programs that nobody annotated, from samples alone."""

import json
import sys

PROGRAM = """
import sys, threading, time

def crunch():
    while time.thread_time() < 0.4:
        sum(range(1000))

class DataLoader:
    def __next__(self):
        time.sleep(0.2)

if sys.argv[1] == "crunch":
    crunch()
elif sys.argv[1] == "worker":
    worker = threading.Thread(target=crunch)
    worker.start()
    worker.join()
else:
    for _ in range(3):
        next(DataLoader())
"""


def report(sandbox, scenario):
    (sandbox.directory / "program.py").write_text(PROGRAM)
    sandbox.zprof("run", "--report", "report.json", "--", sys.executable, "-S", "program.py", scenario)
    return json.loads((sandbox.directory / "report.json").read_text())


def test_a_hot_function_is_named(sandbox):
    document = report(sandbox, "crunch")
    assert document["summary"]["bound_by"] == "cpu" and "crunch" in document["summary"]["message"]
    assert document["critical_path"]["steps"][0]["name"] == "crunch" and document["findings"] == []


def test_waiting_for_a_busy_worker_is_being_bound_by_the_cpu(sandbox):
    summary = report(sandbox, "worker")["summary"]
    assert summary["bound_by"] == "cpu" and "workers" in summary["message"]


def test_a_loader_that_keeps_the_program_waiting_is_a_finding(sandbox):
    (finding,) = report(sandbox, "load")["findings"]
    assert finding["kind"] == "input_starved" and "__next__" in finding["place"] and finding["saving_ns"] > 0.4e9

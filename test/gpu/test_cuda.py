"""zprof on CUDA programs compiled by nvcc (workload.cu)."""

import signal
from collections import Counter

from gpu import suite
from gpu.suite import BUILD, GpuTest, correlation, end

MIB = 1 << 20


def spin(tag):
    return f"void spin<{tag}>(fake_kernel_timing)"


class Attachment(GpuTest):
    def test_doctor(self):
        self.execute([BUILD / "zprof", "doctor"])
        self.assertIn("kernels, copies and memory on the GPU", (self.folder / "1.stdout").read_text())

    def test_one_cupti_is_loaded_by_the_preload_alone(self):
        _, (mapped,) = self.profile(self.program("static", "mapped-cupti"), ZPROF_LOG="debug")
        self.assertEqual(mapped["copies"], 1)

    def test_raw_callbacks_and_records(self):
        """Saves what CUPTI itself reports, as a check on the test double."""
        probe = {"CUDA_INJECTION64_PATH": BUILD / "gpu" / "probe.so", "PROBE_CUPTI": suite.session.cupti}
        logs = {name: self.execute(self.program("static", name), **probe) for name in ("launches", "copies", "graph")}
        calls = [line for line in logs["launches"] if line["is"] in ("enter", "exit")]
        self.record("cupti_version", logs["launches"][0]["number"])
        self.record("first_callback", [calls[0]["is"], calls[0]["id_name"]])
        self.record("launch_callbacks", sorted({call["id_name"] for call in calls if "Launch" in call["name"]}))
        # CUPTI interpolates GPU times onto the host's clock, and promises no bound for the error.
        entered = {call["id"]: call["time"] for call in reversed(calls)}
        kernels = [line for line in logs["launches"] if line["is"] == "kernel"]
        synced = max(call["time"] for call in calls if "Synchronize" in call["name"])
        self.record("least_ns_from_launch_to_start", min(k["start"] - entered.get(k["id"], 0) for k in kernels))
        self.record("ns_from_last_end_to_sync", synced - max(kernel["end"] for kernel in kernels))
        for name, kind, count in (("launches", "kernel", 1000), ("copies", "copy", 2), ("graph", "kernel", 300)):
            ids = {line["id"] for line in logs[name] if line["is"] == "enter"}
            self.assertEqual([line["id"] in ids for line in logs[name] if line["is"] == kind], [True] * count, name)


class Timeline(GpuTest):
    def check_launches(self, program):
        trace = self.complete_trace(self.program(program, "launches"))
        launches = [call for call in trace.calls() if "Launch" in call["name"]]
        self.assertEqual(Counter(call["name"] for call in launches), {"cudaLaunchKernel": 1000})
        self.assertEqual(len({correlation(call) for call in launches}), 1000)
        self.assertEqual([correlation(kernel) for kernel in trace.kernels], [correlation(call) for call in launches])
        (sync,) = trace.calls("cudaDeviceSynchronize")
        for launch, kernel in zip(launches, trace.kernels, strict=True):
            self.assertEqual(kernel["name"], spin(0))
            self.assertEqual([kernel["args"][key] for key in ("grid", "block")], [[2, 3, 1], [32, 1, 1]])
            self.assertEqual(kernel["args"]["shared memory"], 256)
            self.assertGreater(kernel["args"]["registers per thread"], 0)
            self.assertGreater(kernel["dur"], 15)
            self.assertGreater(kernel["ts"], launch["ts"])
        self.assertLess(sum(kernel["dur"] for kernel in trace.kernels), end(sync) - launches[0]["ts"])
        self.record(f"us_from_last_end_to_sync_{program}", end(sync) - end(trace.kernels[-1]))
        self.assertEqual(sum(event.get("ph") == "f" and event["cat"] == "ac2g" for event in trace.events), 1000)

        projected = trace.slices("gpu_user_annotation", name="batch")
        self.assertAlmostEqual(projected[0]["ts"], trace.kernels[0]["ts"], delta=1)
        self.assertAlmostEqual(end(projected[-1]), end(trace.kernels[-1]), delta=1)
        self.assertEqual(trace.document["deviceProperties"][0]["name"], suite.session.device)

    def test_launches_with_static_cudart(self):
        self.check_launches("static")

    def test_launches_with_shared_cudart(self):
        self.check_launches("shared")

    def test_launches_with_per_thread_streams(self):
        self.check_launches("per-thread")

    def test_hooks_stand_in_without_cupti(self):
        trace, _ = self.profile(self.program("shared", "launches"), ZPROF_CUPTI="off")
        self.assertEqual((len(trace.calls("cudaLaunchKernel")), len(trace.kernels)), (1000, 0))
        self.assertNotEqual(trace.document["otherData"]["gpu"], "ok")

    def test_copies_and_memory(self):
        trace = self.complete_trace(self.program("static", "copies"))
        self.assertEqual(
            [(copy["name"], copy["args"]["bytes"]) for copy in trace.slices("gpu_memcpy")],
            [("Memcpy HtoD (Pageable -> Device)", MIB), ("Memcpy DtoH (Device -> Pinned)", 2 * MIB)],
        )
        self.assertEqual([fill["args"]["bytes"] for fill in trace.slices("gpu_memset")], [4 * MIB])
        counters = {event["name"] for event in trace.events if event.get("ph") == "C"}
        self.assertGreaterEqual(len(counters), 2, "device and pinned memory each need a counter")

    def test_threads_and_streams(self):
        trace = self.complete_trace(self.program("static", "streams"))
        tracks = Counter()
        for index in range(4):
            kernels = trace.kernels_launched_in(f"worker {index}")
            self.assertEqual(len({kernel["args"]["stream"] for kernel in kernels}), 1)
            tracks[kernels[0]["args"]["stream"]] += len(kernels)
        self.assertEqual(list(tracks.values()), [50] * 4)

    def check_graph(self, **variables):
        trace = self.complete_trace(self.program("static", "graph"), **variables)
        self.assertEqual(
            [(correlation(kernel), kernel["name"]) for kernel in trace.kernels],
            [(correlation(call), spin(tag)) for call in trace.calls("cudaGraphLaunch") for tag in (1, 2, 3)],
        )
        self.assertEqual(len(trace.kernels_launched_in("replay")), 300)
        return trace

    def test_graph_nodes(self):
        self.check_graph()

    def test_zone_sync_spares_a_capture(self):
        trace = self.check_graph(ZPROF_SYNC="zones")
        for index, zone in enumerate(trace.slices("user_annotation", name="replay")):
            self.assertGreater(zone["dur"], sum(kernel["dur"] for kernel in trace.kernels[3 * index : 3 * index + 3]))

    def test_call_sites_through_a_static_cudart(self):
        command = self.program("static", "copies")
        report = self.report(command, "--backtrace", "all", LD_LIBRARY_PATH=suite.SYMBOL_LIBRARIES)
        sites = [row["site"] for row in report["memcpy_sites"]]
        self.assertEqual([(site["function"], site["file"][-11:]) for site in sites], [("copies", "workload.cu")] * 2)
        self.assertEqual(abs(sites[0]["line"] - sites[1]["line"]), 1)

    def test_times_agree_with_cuda_events(self):
        trace, (printed,) = self.profile(self.program("static", "events"))
        timed = trace.kernels[1:]
        self.assertEqual(len(timed), 20)
        total = sum(kernel["dur"] for kernel in timed)
        self.record("kernel_time_over_event_time", total / printed["elapsed_us"])
        self.assertAlmostEqual(total, printed["elapsed_us"], delta=0.01 * total)


class Endings(GpuTest):
    def check_kernels(self, workload, counts, **options):
        trace, _ = self.profile(self.program("static", workload), timeout=30, **options)
        self.assertEqual({zone: len(trace.kernels_launched_in(zone)) for zone in counts}, counts)
        self.assertTrue(all(0 < kernel["dur"] < 10e6 for kernel in trace.kernels))

    def test_exit_with_work_pending(self):
        self.check_kernels("pending", {"finished": 10})

    def test_device_reset(self):
        self.check_kernels("reset", {"before": 10, "after": 10})

    def test_fork(self):
        self.check_kernels("fork", {"before": 10, "after": 10})

    def test_quick_exit(self):
        self.check_kernels("quick-exit", {"finished": 10}, recover=True)

    def test_sigterm(self):
        self.check_kernels("sigterm", {"finished": 10}, recover=True, status=-signal.SIGTERM)

    def test_sigkill(self):
        self.check_kernels("sigkill", {"finished": 10}, recover=True, status=-signal.SIGKILL)

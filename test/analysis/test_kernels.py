"""Kernels' classes, operators' work, and the findings on kernels that are slower than they need be."""

import json
import random
from contextlib import contextmanager

import pytest
from analysis.machine import Machine, finding, kinds, report
from cli.cli_support import report_of
from pytest import approx

A100 = {"id": 0, "name": "", "computeMajor": 8, "computeMinor": 0, "numSms": 108, "totalGlobalMem": 42 * 10**9}
TF32_GEMM = "void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_128x128_16x5_nt_align4>(Params)"
HALF_GEMM = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_tn"
TO_NHWC = "void cudnn::ops::nchwToNhwcKernel<float, float>(float const*, float*)"
FPROP = "sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc_nchw"


def pointwise(functor):
    return f"void at::native::vectorized_elementwise_kernel<4, at::native::{functor}<float> >(int, float*)"


@contextmanager
def operator(machine, name, *inputs):
    """An input is a tensor as (type, sizes), or how the profiler spells any other value."""
    begin = machine.now
    machine.now += 1
    yield
    machine.now += 1
    tensors = [each if isinstance(each, tuple) else ("Scalar", []) for each in inputs]
    arguments = {"Input type": [each[0] for each in tensors], "Input Dims": [each[1] for each in tensors]}
    arguments |= {"Concrete Inputs": ["" if isinstance(each, tuple) else each for each in inputs], "External id": 1}
    machine.trace.add("cpu_op", name, begin, machine.now - begin, machine.pid, machine.tid, **arguments)


def report_with(sandbox, machine, device=A100):
    document = {"traceEvents": machine.trace.events, "deviceProperties": [device]}
    (sandbox.directory / "in.json").write_text(json.dumps(document))
    return report_of(sandbox, "in.json", "--root", "step")


CLASSES = {
    TF32_GEMM: "matmul",
    "nvjet_tst_192x192_64x4_2x1_v_bz_coopB_bias_TNN": "matmul",
    "Cijk_Alik_Bljk_BBS_BH_MT64x32x256_MI16x16x1": "matmul",
    "void gemv2T_kernel_val<int, float>(float)": "matmul",
    "fbgemm_gpu::bucketize_kernel(float*)": "other",
    FPROP: "convolution",
    "convert_units(float*)": "other",
    "void flash::flash_fwd_kernel<Traits<64> >(Params)": "attention",
    "void solver::advance<Reduce, KVCache>(attention_state*)": "other",
    "std::enable_if<((8)>(0)), void>::type vllm::fused_add_rms_norm_kernel<Half, 8>(Half*)": "normalization",
    "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float> >(float)": "reduction",
    pointwise("MulFunctor"): "elementwise",
    pointwise("direct_copy_kernel_cuda"): "copy",
    "void at::native::index_elementwise_kernel<128, 4>(long)": "other",
    "triton_poi_fused_convolution_relu_3": "elementwise",
    "triton_red_fused_native_layer_norm_1": "normalization",
    "triton_per_fused_add_sum_0": "reduction",
    "loop_add_fusion_2": "elementwise",
    "cupy_multiply__float32_float32_float32": "elementwise",
    "cupy_sum": "reduction",
    TO_NHWC: "copy",
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL": "communication",
    "block_all_reduce_sum(float*)": "reduction",
}


def test_a_name_gives_the_class_by_whole_words_and_not_by_its_arguments(sandbox):
    machine = Machine()
    for name in CLASSES:
        machine.kernel(name, 10)
    document = report(sandbox, machine, flags=())
    assert {kernel["name"]: kernel["class"] for kernel in document["kernels"]} == CLASSES
    assert {row["class"]: row["calls"] for row in document["kernel_classes"]}["matmul"] == 4


def test_the_operator_decides_where_the_name_does_not(sandbox):
    machine = Machine()
    with operator(machine, "aten::cudnn_convolution"):
        for name in TF32_GEMM, "mystery", pointwise("AddFunctor"):
            machine.kernel(name, 100)
    machine.kernel(TF32_GEMM, 10)
    classes = [kernel["class"] for kernel in report(sandbox, machine, flags=())["kernels"]]
    assert sorted(classes) == ["convolution", "convolution", "elementwise"]


def half(*sizes):
    return "c10::BFloat16", list(sizes)


HEADS = half(2, 8, 512, 64)
IMAGE, FILTER, FEATURES = half(4, 16, 33, 33), half(32, 8, 3, 3), half(4, 32, 17, 17)
STRIDED = ["[2, 2]", "[1]", "[1, 1]"]
FLOPS = [
    ("mm", [half(64, 128), half(128, 256)], 2 * 64 * 128 * 256),
    ("addmm", [half(256), half(64, 128), half(128, 256), "1", "1"], 2 * 64 * 128 * 256),
    ("bmm", [half(5, 64, 128), half(5, 128, 256)], 10 * 64 * 128 * 256),
    ("convolution", [IMAGE, FILTER, "", *STRIDED, "False", "[0, 0]", "2"], 2 * 4 * 17 * 17 * 32 * 8 * 9),
    ("convolution", [FEATURES, FILTER, "", *STRIDED, "True", "[0, 0]", "2"], 2 * 4 * 17 * 17 * 32 * 8 * 9),
    ("convolution", [IMAGE, FILTER], None),
    (
        "convolution_backward",
        [FEATURES, IMAGE, FILTER, "[0]", *STRIDED, "False", "[0, 0]", "2", "[True, True, False]"],
        4 * 4 * 17 * 17 * 32 * 8 * 9,
    ),
    ("_scaled_dot_product_flash_attention", [HEADS] * 3 + ["0.", "False"], 4 * 16 * 512 * 512 * 64),
    ("_scaled_dot_product_efficient_attention", [HEADS] * 3 + ["", "True", "0.", "True"], 2 * 16 * 512 * 512 * 64),
    ("_scaled_dot_product_flash_attention_backward", [HEADS] * 4 + [""] * 7 + ["True"], 5 * 16 * 512 * 512 * 64),
]


@pytest.mark.parametrize(("name", "inputs", "flops"), FLOPS)
def test_flops_count_once_where_operators_nest(sandbox, name, inputs, flops):
    machine = Machine()
    for _ in machine.frames(3):
        with operator(machine, "aten::linear", *inputs), operator(machine, f"aten::{name}", *inputs):
            machine.kernel("mystery", 40)
            with operator(machine, "aten::add_", half(1), half(1)):
                machine.kernel(pointwise("AddFunctor"), 10)
    with operator(machine, f"aten::{name}", *inputs):
        machine.call("cudaLaunchKernel")  # the trace ends before its kernel
    (row,) = report_with(sandbox, machine)["operators"]
    assert (row["name"], row["calls"], row["gpu_ns"], row["flops"]) == (
        f"aten::{name}",
        3,
        150_000,
        flops and 3 * flops,
    )
    assert (row["dtype"], row["shapes"]) == ("bfloat16", [each[1] for each in inputs if isinstance(each, tuple)])


def roofed_machine():
    """On an A100, each operator takes twice its least time, but for the last, which lies in the cache."""
    machine, square, column = Machine(), [4096, 4096], ("float", [1 << 24])
    flops = 2 * 4096**3
    for _ in machine.frames(4):
        for kind, kernel, teraflops in ("c10::Half", HALF_GEMM, 312), ("float", TF32_GEMM, 156):
            with operator(machine, "aten::mm", (kind, square), (kind, square)):
                machine.kernel(kernel, 2 * flops / teraflops / 1e6)
        with operator(machine, "aten::mul", column, column):
            machine.kernel(pointwise("MulFunctor"), 2 * 3 * 4 * 2**24 / 1555e3)
        with operator(machine, "aten::neg", column):
            machine.kernel(pointwise("NegFunctor"), 5)
        machine.sync()
    return machine


def test_each_operator_is_held_against_the_limit_that_binds_it(sandbox):
    document = report_with(sandbox, roofed_machine())
    shares = [(row["dtype"], row["roof"], row["peak_share"]) for row in document["operators"]]
    half_of = approx(0.5, rel=1e-3)
    expected = [("float32", "compute", half_of), ("float16", "compute", half_of), ("float32", "memory", half_of)]
    assert shares == [*expected, ("float32", None, None)]
    frames = document["frames"]
    assert frames["mean_flops"] == 4 * 4096**3
    assert frames["peak_share"] == approx(2 * 4096**3 * (1 / 312e3 + 1 / 156e3) / frames["mean_ns"], rel=0.01)
    assert "of peak FLOPs" in document["summary"]["verdict"]

    sandbox.zprof("export", "in.json", "-o", "again.json")
    assert report_of(sandbox, "again.json", "--root", "step")["operators"] == document["operators"]
    (sandbox.directory / "saved.json").write_text(json.dumps(document))
    assert "float16 [4096,4096],[4096,4096]" in sandbox.zprof("report", "saved.json").stdout


@pytest.mark.parametrize("change", [{"numSms": 107}, {"warpSize": 64}, {"totalGlobalMem": 0, "computeMinor": 9}])
def test_an_unknown_gpu_has_no_share(sandbox, change):
    document = report_with(sandbox, roofed_machine(), A100 | change)
    assert {row["peak_share"] for row in [*document["operators"], document["frames"]]} == {None}
    assert document["operators"][0]["flops"] == 8 * 4096**3


def test_any_text_may_stand_for_the_inputs(sandbox):
    machine, draw = Machine(), random.Random(23)
    parts = ["float32[", "bool[", "[", "]", ",", " ", "0", "3", "9" * 30, "-", "é", "float32[4,4,4] "]
    for _ in range(400):
        begin = machine.kernel("mystery", 1) and machine.now - 4
        name = "aten::" + draw.choice(FLOPS)[0]
        inputs = "".join(draw.choices(parts, k=draw.randrange(1, 60)))
        machine.trace.add("cpu_op", name, begin - 0.5, 5, machine.pid, machine.tid, inputs=inputs)
        machine.now += 2
    assert sum(row["calls"] for row in report_with(sandbox, machine)["operators"]) == 400


def unfused_kernels(machine, is_fixed):
    for functor, length in [("Fused", 300)] if is_fixed else [("Pow", 200), ("Mul", 300), ("Add", 250)]:
        machine.kernel(pointwise(functor), length)


def slow_precision(machine, is_fixed):
    machine.kernel(*((HALF_GEMM, 100) if is_fixed else ("ampere_sgemm_128x64_nn", 850)))


def layout_conversions(machine, is_fixed):
    if not is_fixed:
        machine.kernel(TO_NHWC, 300)
    machine.kernel(FPROP, 300)


def training(fault, is_fixed=False, host_work=0):
    machine = Machine()
    for _ in machine.frames(8):
        machine.work("prepare", host_work)
        for _ in range(3):
            with (
                machine.zone("nn.Module: Block_0"),
                machine.zone("torch/nn/modules/module.py(1779): _call_impl"),
                machine.zone("project/model.py(31): forward"),
                machine.zone("<built-in method run>"),
                operator(machine, "aten::run"),
            ):
                fault(machine, is_fixed)
            machine.kernel(HALF_GEMM, 500)
    return machine


FAULTS = [unfused_kernels, slow_precision, layout_conversions]


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_comes_first_with_its_module_and_goes_once_fixed(sandbox, fault):
    before, after = (report_with(sandbox, training(fault, is_fixed)) for is_fixed in (False, True))
    assert (kinds(before), kinds(after)) == ([fault.__name__], [])
    found = finding(before, fault.__name__)
    assert found["place"] == "Block in model.py:31" and found["is_estimate"]
    assert found["saving_ns"] == approx(before["summary"]["steady_ns"] - after["summary"]["steady_ns"], rel=0.02)


@pytest.mark.parametrize(
    ("device", "half", "tf32"),
    [
        (A100, 1 - 1 / 8.5, "78%"),
        ({"id": 0, "name": "V100", "computeMajor": 7, "computeMinor": 0, "numSms": 80}, 1 - 1 / 4.48, None),
        ({"id": 0, "name": "RTX 4090", "computeMajor": 8, "computeMinor": 9, "numSms": 128}, 1 - 1 / 1.5, None),
        ({"id": 0, "name": "Not known"}, 1 - 1 / 3, None),
    ],
)
def test_half_precision_and_tf32_each_save_what_that_gpu_allows(sandbox, device, half, tf32):
    machine = Machine()
    for _ in machine.frames(4):
        machine.kernel("ampere_sgemm_128x64_nn", 100_000)
    document = report_with(sandbox, machine, device)
    found = finding(document, "slow_precision")
    assert found["saving_ns"] / document["summary"]["steady_ns"] == approx(half, abs=0.005)
    assert (
        f"TF32 instead keeps the type, and saves {tf32}." in found["advice"] if tf32 else "TF32" not in found["advice"]
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_none_fires_where_the_host_hides_the_kernels(sandbox, fault):
    assert fault.__name__ not in kinds(report_with(sandbox, training(fault, host_work=40_000)))


@pytest.mark.parametrize(
    "names", [[pointwise("Add")] * 3, ["triton_poi_fused_add_0", "triton_poi_fused_mul_1"], ["advect", "project"]]
)
def test_a_loop_over_tensors_and_fused_or_own_kernels_are_no_chain(sandbox, names):
    assert kinds(report_with(sandbox, training(lambda machine, _: [machine.kernel(name, 300) for name in names]))) == []


@pytest.mark.parametrize(
    ("kernel", "device", "advice"),
    [
        (TF32_GEMM.replace("align4", "align1"), A100, "multiple of 8"),
        ("volta_fp16_sgemm_fp16_128x32_tn", A100, "multiple of 8"),
        ("volta_dgemm_128x64_nn", A100, "float64"),
        ("maxwell_sgemm_128x64_nn", A100 | {"computeMajor": 6}, None),
        (TF32_GEMM, A100, None),
    ],
)
def test_why_a_product_misses_the_tensor_cores(sandbox, kernel, device, advice):
    findings = report_with(sandbox, training(lambda machine, _: machine.kernel(kernel, 900)), device)["findings"]
    assert [advice in each["advice"] for each in findings] == ([True] if advice else [])


def test_kernels_that_overlap_on_a_stream_still_take_their_time(sandbox):
    machine = Machine()
    for _ in machine.frames(4):
        for _ in range(50):
            machine.now += 40
            machine.kernel("first", 20)
            machine.free[7] -= 10
            machine.kernel("dependent", 20)
    document = report(sandbox, machine)
    assert document["summary"]["steady_ns"] - finding(document, "launch_bound")["saving_ns"] > 4 * 50 * 30_000


def test_a_gap_in_the_record_is_not_the_gpu(sandbox):
    machine = Machine()
    machine.kernel("before", 100)
    machine.free[7] += 400_000
    machine.call("cudaGraphLaunch")
    machine.run("kernel", "after", 100, 7)
    machine.run("kernel", "after", 100, 7)
    machine.free[7] += 400_000
    machine.run("kernel", "after", 100, 7)
    machine.sync()
    summary = report(sandbox, machine, flags=())["summary"]
    assert summary["bound_by"] == "unknown" and summary["verdict"].startswith("The record has a gap")


def test_the_empty_step_that_a_profiler_ends_with_is_no_typical_frame(sandbox):
    machine = Machine()
    for number in machine.frames(2):
        if not number:
            machine.kernel("solve", 9000)
            machine.sync()
    assert "a frame of 9.01 ms" in report(sandbox, machine)["summary"]["verdict"]


@pytest.mark.parametrize(("calls", "is_doubted"), [(300, True), (3, False)])
def test_a_verdict_may_come_from_tracing_python(sandbox, calls, is_doubted):
    machine = Machine()
    for _ in machine.frames(3):
        for _ in range(calls):
            machine.work("model.py(3): helper", 900 / calls - 2)
        machine.kernel("solve", 10)
    assert ("with_stack" in report(sandbox, machine)["summary"]["verdict"]) == is_doubted


@pytest.mark.parametrize(("lost", "is_doubted"), [(4, True), (0, False)])
def test_a_verdict_may_come_from_kernels_that_were_not_recorded(sandbox, lost, is_doubted):
    machine = Machine()
    for _ in machine.frames(3):
        machine.work("logic", 900)
        machine.kernel("solve", 10)
        for _ in range(lost):
            machine.call("cudaLaunchKernel")
    assert ("80% of the launches have no GPU record" in report(sandbox, machine)["summary"]["verdict"]) == is_doubted


@pytest.mark.parametrize(("other", "place"), [(900, "logic and elsewhere"), (100, "logic")])
def test_a_saving_of_many_places_is_not_credited_to_the_largest(sandbox, other, place):
    machine = Machine()
    for _ in machine.frames(3):
        for name, length in (("logic", 1000), ("input", other), ("audio", other)):
            machine.work(name, length)
        machine.kernel("solve", 10)
    table = sandbox.zprof("report", machine.trace.save(sandbox), "--root", "step").stdout
    assert f"1) GPU idle at step > {place}: saves" in table


def test_a_healthy_product_is_not_judged_by_the_odd_ones_of_its_operator(sandbox):
    machine = Machine()
    for _ in machine.frames(3):
        for kernel, width, length in (HALF_GEMM, 4096, 550), (AMD_GEMM, 4097, 2000):
            with operator(machine, "aten::mm", ("c10::BFloat16", [4096, 4096]), ("c10::BFloat16", [4096, width])):
                machine.kernel(kernel, length)
    (healthy,) = [cause for cause in report_with(sandbox, machine)["causes"] if cause["name"] == HALF_GEMM]
    assert healthy["message"].startswith("aten::mm reaches 80%")


def test_a_fault_is_placed_in_the_code_that_the_backward_pass_mirrors(sandbox):
    machine = Machine()
    for _ in machine.frames(3):
        for zone in "gelu", "backward", "backward":
            with machine.zone(zone), operator(machine, "aten::run"):
                unfused_kernels(machine, False)
                machine.kernel(HALF_GEMM, 500)
    assert finding(report_with(sandbox, machine), "unfused_kernels")["place"] == "gelu"


def test_a_kernel_near_the_limit_is_the_cause_though_the_gpu_began_behind(sandbox):
    """The product is 137 GFLOP, which take 440 us at this GPU's peak."""
    machine = Machine()
    machine.kernel(HALF_GEMM, 2000)
    for _ in machine.frames(3):
        with operator(machine, "aten::mm", ("c10::BFloat16", [4096, 4096]), ("c10::BFloat16", [4096, 4096])):
            machine.kernel(HALF_GEMM, 550)
    first = report_with(sandbox, machine)["causes"][0]
    assert (first["name"], first["frame_saving_ns"]) == (HALF_GEMM, approx(275_000, rel=0.01))
    assert first["message"].startswith("aten::mm reaches 80% of the GPU's peak FLOPs. Only less work")
    assert first["is_tuned"]


AMD_GEMM = "Cijk_Ailk_Bljk_BBS_BH_MT256x112x64"


@pytest.mark.parametrize(
    ("kernel", "dtype", "sides", "flaw"),
    [
        ("void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(Params)", "float", [2048] * 3, "float32"),
        (AMD_GEMM, "c10::Half", [2048, 768, 50257], "width"),
        (AMD_GEMM, "c10::Half", [2049, 769, 2048], "width"),
        (AMD_GEMM, "c10::Half", [2049, 768, 2048], None),
        (AMD_GEMM, "c10::Half", [2048, 768, 10], None),
        (TF32_GEMM.replace("align4", "align1"), "c10::Half", [2048] * 3, None),
        (TF32_GEMM.replace("align4", "align8"), "c10::Half", [2049] * 3, None),
    ],
)
def test_shapes_overrule_what_a_name_suggests_of_widths(sandbox, kernel, dtype, sides, flaw):
    machine = Machine()
    for _ in machine.frames(4):
        with operator(machine, "aten::mm", (dtype, sides[:2]), (dtype, sides[1:])):
            machine.kernel(kernel, 2000)
    document = report_with(sandbox, machine)
    assert document["kernels"][0]["flaw"] == flaw
    assert kinds(document) == ["slow_precision"] * bool(flaw)
    assert document["causes"][0]["part_of"] == (flaw and "slow_precision")
    if flaw == "width":
        assert f"such as {sides[2] if sides[2] % 8 else sides[1]} " in document["findings"][0]["advice"]


@pytest.mark.parametrize(
    ("kernel", "grid", "block", "advice"),
    [
        ("advect", [4, 2, 1], [256, 1, 1], "too few blocks"),
        ("advect", [4096, 1, 1], [4, 4, 1], "smaller than a warp"),
        ("advect", [4096, 1, 1], [256, 1, 1], "--counters hardware"),
        ("my_matmul(float*)", [4096, 1, 1], [256, 1, 1], "cuBLAS"),
        (pointwise("Add"), [4096, 1, 1], [256, 1, 1], "bound by memory"),
        (HALF_GEMM, [4096, 1, 1], [256, 1, 1], "library's tuned kernel"),
    ],
)
def test_a_kernel_that_is_the_cause_gets_a_reason(sandbox, kernel, grid, block, advice):
    machine = Machine()
    for _ in machine.frames(4):
        machine.call("cudaLaunchKernel")
        machine.run("kernel", kernel, 2000, 7, grid=grid, block=block)
    first = report_with(sandbox, machine)["causes"][0]
    assert advice in first["message"] and first["is_tuned"] == (kernel == HALF_GEMM)


def test_a_trace_without_the_gpus_events_says_so(sandbox):
    machine = Machine()
    for _ in machine.frames(4):
        machine.work("aten::item", 1000)
    assert "nothing of it was recorded" in report_with(sandbox, machine)["summary"]["verdict"]
    assert "recorded" not in report(sandbox, machine)["summary"]["verdict"]


@pytest.mark.parametrize(("work", "advice"), [(60, "larger batch, or a CUDA graph"), (6000, "Move this work")])
def test_short_kernels_want_a_larger_batch_unless_the_host_has_real_work(sandbox, work, advice):
    machine = Machine()
    for _ in machine.frames(6):
        machine.work("prepare", work)
        machine.kernel("advect", 5)
    assert advice in finding(report(sandbox, machine), "gpu_idle")["advice"]


def test_the_hosts_work_between_uploads_is_not_launching(sandbox):
    machine = Machine()
    machine.call("cudaMemcpyAsync", 1_000_000)
    for _ in range(40):
        machine.work("make data", 200)
        machine.copy(256_000, 16)
    document = report(sandbox, machine, flags=())
    assert document["summary"]["bound_by"] == "cpu" and "gpu_idle" in kinds(document)


def test_a_first_kernel_that_begins_inside_its_call_is_no_start_up(sandbox):
    machine = Machine()
    for _ in range(3):
        machine.kernel("advect", 5000)
    first = next(event for event in machine.trace.events if event.get("cat") == "kernel")
    call = next(event for event in machine.trace.events if event.get("name") == "cudaLaunchKernel")
    first["ts"], first["dur"] = call["ts"] + call["dur"] / 2, first["ts"] + first["dur"] - call["ts"] - call["dur"] / 2
    assert report(sandbox, machine, flags=())["summary"]["steady_ns"] == approx(15_000_000, rel=0.01)


def test_a_run_of_copies_is_not_said_to_be_bound_by_kernels(sandbox):
    machine = Machine()
    for _ in machine.frames(4):
        machine.copy(1 << 26, 3000)
        machine.kernel("add", 100)
        machine.sync()
    document = report(sandbox, machine)
    assert "mostly by its copies (96%)" in document["summary"]["verdict"]
    assert document["causes"][0]["message"].startswith("Copy less")

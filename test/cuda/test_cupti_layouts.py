"""One binary serves CUDA 12 and 13: what it reads and calls is checked against NVIDIA's own releases."""

import ctypes
import re
import subprocess

import pytest
from cuda.support import RELEASES
from harness import CUDA_LIB, ROOT

SOURCES = ROOT / "preload/cuda"
BUILT_WITH = CUDA_LIB.parent / "include"
OTHERS = {
    "12.0": RELEASES / "cupti-cu12+12.0.90/nvidia/cuda_cupti",
    "12.9": RELEASES / "cupti-cu12+12.9.79/nvidia/cuda_cupti",
    "13.5": RELEASES / "cupti+13.5.76/nvidia/cu13",
}
each_release = pytest.mark.parametrize("release", OTHERS.values(), ids=OTHERS)


def fields_read():
    """For each structure that activity_records.c names, the fields that it reads."""
    source = (SOURCES / "activity_records.c").read_text()
    macros = dict(re.findall(r"#define (\w+_FIELDS)\(\w+\)((?:.*\\\n)*.*)", source))
    fields = {}
    for kind, name, body in re.findall(r"const CUpti_Activity([A-Za-z]+)\d+ \*(\w+)(.*?)\n}", source, re.DOTALL):
        fields[kind] = set(re.findall(rf"\b{name}->(\w+)", body))
        for macro in re.findall(r"\w+_FIELDS", body):
            fields[kind] |= set(re.findall(r"->(\w+)", macros[macro]))
    return fields


def layout(include, directory):
    """The place of each field in the records that this release delivers, and the value of each constant in use."""
    header = (include / "cupti_activity.h").read_text()
    lines = []
    for kind, fields in sorted(fields_read().items()):
        record = f"CUpti_Activity{kind}{max(map(int, re.findall(rf'}} *CUpti_Activity{kind}([0-9]+);', header)))}"
        lines += [f"FIELD({kind}, {record}, {field});" for field in sorted(fields)]
    for field in "callbackSite functionParams functionReturnValue symbolName correlationData correlationId".split():
        lines.append(f"FIELD(callback, CUpti_CallbackData, {field});")
    lines += [f"FIELD(graph, CUpti_GraphData, {field});" for field in ("node", "originalNode")]
    source = "".join(path.read_text() for path in SOURCES.glob("*.c"))
    # CUPTI 12.0 lacks the callback for fatal errors, and refuses to enable it. Nor has it per-thread buffers.
    for constant in sorted(
        set(re.findall(r"\bCUPTI_(?:ACTIVITY|CB|CBID|ERROR|API)_(?!\w*(?:STATE|PER_THREAD))\w+", source))
    ):
        lines.append(f'printf("{constant} %d\\n", {constant});')
    program = f"""
        #include <stddef.h>
        #include <stdio.h>
        #include <cupti_activity.h>
        #define FIELD(kind, type, field) \
            printf(#kind "." #field " %zu %zu\\n", offsetof(type, field), sizeof ((type *)0)->field)
        int main(void) {{ {" ".join(lines)} }}"""
    compiler = ["cc", "-xc", "-", f"-I{include}", f"-I{BUILT_WITH}", "-o", directory / "layout"]
    subprocess.run(compiler, input=program, text=True, check=True)
    return subprocess.run([directory / "layout"], capture_output=True, text=True, check=True).stdout.splitlines()


def test_the_fields_are_found_in_the_source():
    fields = fields_read()
    assert set(fields) == {"Kernel", "Memcpy", "MemcpyPtoP", "Memset", "Memory", "Device"}
    assert {"start", "end", "graphId", "name", "blockZ"} <= fields["Kernel"] and "copyKind" in fields["MemcpyPtoP"]


@each_release
def test_records_and_constants(release, tmp_path):
    assert layout(release / "include", tmp_path) == layout(BUILT_WITH, tmp_path)


def argument_structures(include):
    """The types of each structure's fields."""
    text = (include / "generated_cuda_runtime_api_meta.h").read_text() + (include / "generated_cuda_meta.h").read_text()
    found = re.findall(r"\{([^{}]*)\}\s*(\w+)_params;", text)
    return {name: re.sub(r"\w+;|\s", "", body.replace(";", ";,")) for body, name in found}


@each_release
def test_arguments(release):
    """Every version of a function of the tables, per-thread ones included, has the arguments that are read."""
    runtime = re.findall(r"X\((cuda\w+), (v\d+)", (SOURCES / "runtime_table.h").read_text())
    driver = re.findall(r"X\((cu[A-Z]\w+),", (SOURCES / "driver_api.c").read_text())
    own = argument_structures(BUILT_WITH)
    expected = {name: own[f"{name}_{version}"] for name, version in runtime} | {name: own[name] for name in driver}
    compared = 0
    for name, fields in argument_structures(release / "include").items():
        function = re.sub(r"_pt(sz|ds)|_v\d{4,}", "", name)
        if re.search(r"Stream(Begin.*apture|EndCapture)", function):
            assert fields.startswith(("CUstream,", "cudaStream_t,")), name
        if function in expected:
            assert fields == expected[function], name
            compared += 1
    assert compared > len(expected)


@each_release
def test_functions(release):
    (path,) = (release / "lib").glob("libcupti.so.1?")
    listing = subprocess.run(["nm", "-D", "--defined-only", path], capture_output=True, text=True, check=True).stdout
    wanted = {"cupti" + name for name in re.findall(r"X\(([A-Z]\w+)\)", (SOURCES / "cupti_functions.h").read_text())}
    assert len(wanted) > 10 and wanted <= set(re.findall(r"cupti\w+", listing))


@each_release
def test_callbacks_have_the_names_that_are_looked_for(release):
    library = ctypes.CDLL(next((release / "lib").glob("libcupti.so.1?")))
    if library.cuptiGetVersion(ctypes.byref(ctypes.c_uint32())) != 0:
        pytest.skip("this CUPTI answers nothing without a driver")
    names = set()
    for domain in (1, 2):
        for callback in range(1, 2048):
            name = ctypes.c_char_p()
            if library.cuptiGetCallbackName(domain, callback, ctypes.byref(name)) == 0 and name.value:
                names.add(name.value.decode())
    assert {"cudaLaunchKernel_ptsz_v7000", "cudaMemcpy_v3020", "cuMemcpyHtoD_v2_ptds", "cuLaunchKernelEx"} <= names

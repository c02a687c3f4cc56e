"""composable_kernel with its default options, from the real source. Opt in with `make test-slow`."""

import re

import pytest

pytestmark = pytest.mark.slow
ROW = "rocm7.2.0-py3.12-torch2.9.1-gemm"
PROGRAM = """
#include <ck/ck.hpp>
#include <ck/library/tensor_operation_instance/gpu/gemm.hpp>
#include <iostream>

using namespace ck::tensor_operation;
using Row = ck::tensor_layout::gemm::RowMajor;
using Pass = element_wise::PassThrough;

template <class T> auto kernels() {
    using Gemm = device::DeviceGemm<Row, Row, Row, T, T, T, Pass, Pass, Pass>;
    return device::instance::DeviceOperationInstanceFactory<Gemm>::GetInstances().size();
}

int main() { std::cout << kernels<ck::half_t>() << " " << kernels<ck::bhalf_t>(); }
"""


def test_the_default_gives_a_program_its_gemm_kernels(project, engine):
    made = project(
        "matrix: {name: gemm, rocm: 7.2, python: 3.12, torch: 2.9.1, gpus: gfx942, extensions: composable_kernel}"
    )
    made.build("--flavor=ci")
    print(re.findall(r".*Linking.*", (made.folder / f".rocm-factory/logs/{ROW}.log").read_text()))
    script = """
        cd /tmp; echo "$PROGRAM" > app.cpp
        hipcc -std=c++20 -w --offload-arch=gfx942 -I/opt/composable_kernel/include app.cpp \
            -L/opt/composable_kernel/lib -ldevice_gemm_operations -lutility
        ./a.out
    """
    counts = engine.shell(made.tag(ROW, "ci"), script, f"--env=PROGRAM={PROGRAM}").split()
    print(f"fp16 and bf16 kernels: {counts}")
    assert [int(count) > 0 for count in counts] == [True, True]

import csv
import random
import re
import subprocess
from pathlib import Path

import pytest

from cuda_lsp.analysis.architectures import KNOWN_ARCHS, limits
from cuda_lsp.analysis.next_step import next_step
from cuda_lsp.analysis.occupancy import Usage, launch_failure, occupancy

# NVIDIA's calculator, fed with the device limits of NVIDIA's own table and none of ours.
ORACLE = r"""
#include <cstdio>
#include <cuda/devices>
#include <cuda_occupancy.h>
int main() {
  int sm, traits_of, registers, smem, dynamic, barriers, block;
  while (scanf("%d%d%d%d%d%d%d", &sm, &traits_of, &registers, &smem, &dynamic, &barriers, &block) == 7) {
    auto traits = cuda::arch_traits_for(cuda::compute_capability{traits_of});
    cudaOccDeviceProp device;
    device.computeMajor = sm / 10;
    device.computeMinor = sm % 10;
    device.maxThreadsPerBlock = traits.max_threads_per_block;
    device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    device.regsPerBlock = traits.max_registers_per_block;
    device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
    device.warpSize = 32;
    device.numSms = 1;
    device.sharedMemPerBlock = traits.max_shared_memory_per_block;
    device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
    device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = smem;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = dynamic;
    kernel.numBlockBarriers = barriers;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block, dynamic)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}
"""
SAME_LIMITS_AS = {72: 70, 101: 110}  # absent from NVIDIA's table


def sweep(count):
    rng = random.Random(1)
    for arch in KNOWN_ARCHS:
        most = limits(arch).max_smem_per_block
        for _ in range(count):
            smem = rng.choice([0, rng.randrange(4096), rng.randrange(48 * 1024)])
            dynamic = rng.choice(
                [0, 0, rng.randrange(8192), rng.randrange(most), most - smem + rng.randrange(2)]
            )
            registers = rng.choice([rng.randrange(65), rng.randrange(256)])
            block = rng.choice([32 * rng.randint(1, 8), rng.randint(1, 1060)])
            yield Usage(arch, registers, smem, dynamic, rng.choice([0, 1, rng.randint(2, 16)])), block


def test_equals_the_driver_on_an_h100():
    with (Path(__file__).parents[1] / "data/h100_occupancy.csv").open() as file:
        rows = [{key: int(value) for key, value in row.items()} for row in csv.DictReader(file)]
    assert len(rows) == 2400
    for row in rows:
        usage = Usage("sm_90", row["registers"], row["static_smem"], row["dynamic_smem"], row["barriers"])
        assert occupancy(usage, row["block_size"]).blocks_per_sm == row["blocks_per_sm"], row


def test_equals_the_toolkits_calculator(wheel_toolkit, tmp_path):
    includes = [f"-I{wheel_toolkit}/include", f"-I{wheel_toolkit}/include/cccl"]
    runtime = [f"-L{wheel_toolkit}/lib", "-lcudart_static", "-ldl", "-lrt", "-pthread"]
    command = ["g++", "-std=c++17", *includes, "-xc++", "-", *runtime, "-o", tmp_path / "oracle"]
    subprocess.run(command, input=ORACLE, text=True, check=True)
    cases = list(sweep(1000))
    questions = ""
    for usage, block in cases:
        sm = int(usage.arch[3:])
        questions += f"{sm} {SAME_LIMITS_AS.get(sm, sm)} {usage.registers} {usage.smem} "
        questions += f"{usage.dynamic_smem} {usage.barriers} {block}\n"
    answers = subprocess.check_output([tmp_path / "oracle"], input=questions, text=True).split()
    for (usage, block), answer in zip(cases, answers, strict=True):
        assert occupancy(usage, block).blocks_per_sm == int(answer), (usage, block)
        assert (launch_failure(usage, block) is not None) == (answer == "0"), (usage, block)


def test_every_architecture_of_the_toolkit_is_known(wheel_toolkit):
    listed = subprocess.check_output([wheel_toolkit / "bin/nvcc", "--list-gpu-code"], text=True).split()
    assert set(listed) <= set(KNOWN_ARCHS)


def test_suffixes_and_unknown_architectures():
    assert (limits("sm_90a"), limits("sm_100f")) == (limits("sm_90"), limits("sm_100"))
    for arch in ("sm_35", "sm_999", "native", ""):
        usage = Usage(arch, 255)
        assert (occupancy(usage, 512), next_step(usage, 512), launch_failure(usage, 512)) == (
            None,
            None,
            None,
        )


# The largest block that an H100 launched, trying every size.
@pytest.mark.parametrize(
    ("registers", "most"), [(64, 1024), (65, 896), (81, 640), (100, 512), (168, 384), (169, 256), (255, 256)]
)
def test_launch_boundaries(registers, most):
    assert launch_failure(Usage("sm_90", registers), most) is None
    assert str(most) in launch_failure(Usage("sm_90", registers), most + 1)


@pytest.mark.parametrize(
    ("usage", "block", "expected"),
    [
        (Usage("sm_90", 72), 256, "64 registers or fewer gives a 4th block"),
        (Usage("sm_90", 32, 46080), 256, "45,568 bytes of shared memory or less gives a 5th block"),
        (Usage("sm_90", 255), 512, "128 registers or fewer lets it launch"),
        (Usage("sm_86", 40), 32, "96 threads per block gives 48 of 48 warps"),
        (Usage("sm_90", 32), 256, None),
    ],
)
def test_next_step(usage, block, expected):
    assert next_step(usage, block) == expected


def test_following_the_next_step_gains_warps():
    for usage, block in sweep(60):
        if not (step := next_step(usage, block)):
            continue
        advice = re.findall(r"([\d,]+) (registers|bytes|barrier|threads)", step)
        asked = {unit: int(number.replace(",", "")) for number, unit in advice}
        changed = Usage(
            usage.arch,
            asked.get("registers", usage.registers),
            asked.get("bytes", usage.smem + usage.dynamic_smem),
            barriers=asked.get("barrier", usage.barriers),
        )
        assert occupancy(changed, asked.get("threads", block)).warps > occupancy(usage, block).warps, step

"""`cuda-lsp occupancy`: the occupancy calculator."""

import argparse

from cuda_lsp.analysis.architectures import KNOWN_ARCHS, MAX_SMEM_WITHOUT_OPT_IN
from cuda_lsp.analysis.next_step import next_step
from cuda_lsp.analysis.occupancy import Usage, allocated_registers, launch_failure, occupancy
from cuda_lsp.cli.output import print_json
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.targets import target_named


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", required=True, metavar="A", help="architecture, such as sm_90")
    parser.add_argument("--registers", required=True, type=_count, metavar="N", help="registers per thread")
    parser.add_argument("--block", required=True, type=_count, metavar="N", help="threads per block")
    parser.add_argument("--smem", type=_count, default=0, metavar="B", help="static shared memory, in bytes")
    parser.add_argument(
        "--dynamic-smem", type=_count, default=0, metavar="B", help="dynamic shared memory, in bytes"
    )
    parser.add_argument("--barriers", type=_count, default=0, metavar="N", help="barriers per block")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    target = target_named(args.arch, "--arch")
    usage = Usage(
        target.real if target else args.arch, args.registers, args.smem, args.dynamic_smem, args.barriers
    )
    result = occupancy(usage, args.block)
    if result is None:
        raise UserError(f"The limits of {args.arch!r} are not known. Use one of: {', '.join(KNOWN_ARCHS)}.")
    failure, step = launch_failure(usage, args.block), next_step(usage, args.block)
    if args.json:
        print_json(
            {
                "arch": usage.arch,
                "block": args.block,
                "blocks_per_sm": result.blocks_per_sm,
                "warps": result.warps,
                "max_warps": result.max_warps,
                "percent": result.percent,
                "limiters": result.limiters,
                "allocated_registers": allocated_registers(usage.registers),
                "next_step": step,
                "launch_failure": failure,
            }
        )
        return 0
    if failure:
        print(f"Cannot launch. {failure}")
    else:
        print(
            f"Occupancy on {usage.arch}: {result.percent:.3g}% ({result.warps} of {result.max_warps} warps)"
        )
        print(f"Blocks per SM: {result.blocks_per_sm}")
        print(f"Limited by: {', '.join(result.limiters)}")
        if usage.smem + usage.dynamic_smem > MAX_SMEM_WITHOUT_OPT_IN:
            print("Over 48 KB, shared memory must be dynamic and opted in to with cudaFuncSetAttribute.")
    if step:
        print(f"Next step: {step}")
    return 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of zero or more")
    return int(text)

"""Runs a fuzzer for longer than the test suite does."""

import argparse
import sys
from importlib import import_module
from pathlib import Path


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python test/fuzz", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="FUZZER")

    def command(name, module, summary):
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(module=module)
        return subparser

    kernels = command(
        "kernels", "aliasing_kernels", "random kernels, with and without optimisation"
    )
    vf = command("vf", "vf_programs", "random vector functions, against the reference models")
    simt = command("simt", "simt_programs", "random SIMT programs, against a model of the threads")
    explain = command("explain", "explanations", "their explanations, against changed inputs")
    explain.add_argument("--only", choices=["vf", "kernels", "cube", "simt"], help="one generator")
    for seeded in (kernels, vf, simt, explain):
        seeded.add_argument("start", type=int, help="the first seed")
        seeded.add_argument("stop", type=int, help="the first seed that is not checked")
    for seeded in (kernels, vf):
        seeded.add_argument(
            "--detour",
            choices=import_module("fuzz.detours").DETOURS,
            help="also run xDSL's cse, licm and dce, or its canonicalize; store the IR and compile "
            "it again; or give it false marks",
        )

    ir = command("ir", "ir_runner", "mutated IR, which must be refused or run safely")
    ir.add_argument("seed", type=int, help="the first seed")
    ir.add_argument("seconds", type=float, help="how long to go on")
    ir.add_argument("folder", type=Path, help="where to write the IR that fails")

    syncs = command("syncs", "sync_removal", "the examples without each sync, in checked mode")
    mutants = command("mutants", "example_mutants", "the examples with one mistake each")
    for mutating in (syncs, mutants):
        mutating.add_argument("examples", nargs="*", help="names such as histogram; by default all")
    return vars(parser.parse_args())


if __name__ == "__main__":
    # The fuzzers import from `test/`, as they do under pytest.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    arguments = parse_arguments()
    sys.exit(import_module(f"fuzz.{arguments.pop('module')}").main(**arguments))

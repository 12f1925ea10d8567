#!/usr/bin/env python3
"""Builds the benchmark with Opaline and with other MPIs, runs them in turn, and compares them."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from compare import compare, read_targets
from plot import plot_all

SOURCE = Path(__file__).resolve().parent.parent
SOURCES = ["bench/speed.c", "bench/cases.c", "test/support/memory.c"]
SWEPT_CASES = ["latency", "window", "allreduce", "bcast", "alltoall"]


class Library(NamedTuple):
    name: str
    prefix: Path
    flags: list[str]  # for its mpiexec


def parse_library(text: str) -> Library:
    first, *flags = shlex.split(text) or [""]
    name, _, folder = first.rpartition("=")
    prefix = Path(folder).expanduser().resolve()
    if not (prefix / "bin/mpicc").exists():
        raise argparse.ArgumentTypeError(f"there is no {prefix}/bin/mpicc")
    return Library(name or prefix.name, prefix, flags)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=parse_library, help="'PREFIX [MPIEXEC-FLAG...]' of Opaline")
    parser.add_argument(
        "--peer",
        type=parse_library,
        action="append",
        default=[],
        help="'[NAME=]PREFIX [MPIEXEC-FLAG...]' of another MPI; may be repeated",
    )
    parser.add_argument("--memory", choices=["host", "device"], default="host")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2])
    parser.add_argument(
        "--cases", nargs="+", help="CASE[:BYTES,...]; by default those with targets"
    )
    parser.add_argument("--rounds", type=int, default=3, help="rows are medians of so many runs")
    parser.add_argument("--batch", default="30", help="least milliseconds in a timed batch")
    parser.add_argument("--sweep", action="store_true", help="time all sizes, and plot them")
    parser.add_argument("--timeout", type=int, default=600, help="seconds allowed for each run")
    parser.add_argument("--output", type=Path, default=Path("bench-results"))
    options = parser.parse_args()
    options.ours = options.ours._replace(name="Opaline")
    names = [library.name for library in (options.ours, *options.peer)]
    if len(set(names)) < len(names):
        parser.error("two libraries have the same name; write NAME=PREFIX")
    return options


def build(library: Library, program: Path) -> None:
    cuda = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    flags = ["-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{cuda}/include", "-o", str(program)]
    links = ["-ldl", "-pthread", f"-Wl,-rpath,{library.prefix}/lib"]
    sources = [str(SOURCE / name) for name in SOURCES]
    compiler = os.environ.get("CC", "cc")  # the same for all, whichever each was built with
    environment = {"OMPI_CC": compiler, "MPICH_CC": compiler, **os.environ}
    if subprocess.call([f"{library.prefix}/bin/mpicc", *flags, *sources, *links], env=environment):
        sys.exit(f"the benchmark could not be built with {library.name}")


def benchmark_arguments(options: argparse.Namespace, ranks: int) -> list[str]:
    targeted = [
        row.case for row in read_targets() if (row.memory, row.ranks) == (options.memory, ranks)
    ]
    cases = options.cases or (SWEPT_CASES if options.sweep else list(dict.fromkeys(targeted)))
    return ["--batch", options.batch, *["--sweep"] * options.sweep, options.memory, *cases]


def run(command: list[str], rows: Path, timeout: int) -> None:
    """A run that fails keeps the rows that it gave."""
    print(shlex.join(command), file=sys.stderr)
    with rows.open("a") as output:
        limited = ["timeout", "-k", "5", str(timeout), *command]
        status = subprocess.call(limited, stdin=subprocess.DEVNULL, stdout=output)
    if status:
        print(f"that run ended with exit code {status}", file=sys.stderr)


def main() -> int:
    options = parse_options()
    libraries = [options.ours, *options.peer]
    folder = options.output / options.memory
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{library.name}.txt" for library in libraries]
    with tempfile.TemporaryDirectory() as work:
        for library, rows in zip(libraries, files):
            build(library, Path(work, library.name))
            rows.write_text("")
        for ranks in options.ranks * options.rounds:
            for library, rows in zip(libraries, files):
                launch = [f"{library.prefix}/bin/mpiexec", *library.flags, "-n", str(ranks)]
                program = [f"{work}/{library.name}", *benchmark_arguments(options, ranks)]
                run(launch + program, rows, options.timeout)
    if options.sweep:
        plot_all(files, folder)
    return 0 if compare(files[0], files[1:]) else 1


if __name__ == "__main__":
    sys.exit(main())

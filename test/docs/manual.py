"""The manual is true: its links and parameter names exist, and its commands work.

Each block that is fenced as `sh` is run, a page's blocks in turn in one shell, in a folder that has
`examples` and `build`. A block that needs a cluster or a GPU is fenced as `console` instead.

run: unit -- names
run: slow gpu -- commands
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(os.environ["SOURCE"])
PREFIX = Path(os.environ["PREFIX"])
PAGES = sorted([*SOURCE.glob("README.md"), *SOURCE.glob("docs/*.md")])
REFERENCE = SOURCE / "docs/parameters.md"
ENVIRONMENT = {name: value for name, value in os.environ.items() if "OMPI_MCA_" not in name}


def tool(name: str, *arguments: str) -> str:
    command = [str(PREFIX / "bin" / name), *arguments]
    return subprocess.run(
        command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def broken_links(page: Path) -> Iterator[str]:
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text()):
        if not (page.parent / target).exists():
            yield f"{page.name} links to {target}, which does not exist"


def unknown_parameters(page: Path) -> Iterator[str]:
    """Asks the library itself, which also knows the aliases and the names that it ignores."""
    names = set(re.findall(r"(?:--mca |OMPI_MCA_)([a-z]+_[a-z0-9_]+)\b", page.read_text()))
    flags = [word for name in names if "skew" not in name for word in ("--mca", name, "")]
    for line in tool("ompi_info", *flags).splitlines():
        if "unknown parameter" in line and line.partition(": ")[2] not in page.read_text():
            yield f"{page.name}: {line}"


def undocumented_flags(name: str) -> Iterator[str]:
    page = (SOURCE / f"docs/man/{name}.1").read_text().replace("\\-", "-")
    for flag in set(re.findall(r"--[a-z][a-z-]+", tool(name, "--help"))):
        if flag not in page:
            yield f"{name}.1 does not describe {flag}"


def stale_reference() -> Iterator[str]:
    """A build may lack some components, so its rows need only be among the page's."""
    page = REFERENCE.read_text().splitlines()
    for row in tool("ompi_info", "--reference").splitlines():
        if row not in page:
            yield f"{REFERENCE.name} is stale; run `make reference`. It lacks: {row}"


def failing_commands(page: Path) -> Iterator[str]:
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SOURCE / "examples", Path(folder, "examples"))
        Path(folder, "build").symlink_to(PREFIX)
        result = subprocess.run(
            ["bash", "-ex", "-c", "".join(blocks)],
            cwd=folder,
            env=ENVIRONMENT | {"PATH": f"{PREFIX}/bin:{os.environ['PATH']}", "HOME": folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    if result.returncode:
        yield f"{page.name}:\n{result.stdout}"


def faults(what: str) -> Iterator[str]:
    for page in PAGES:
        if what == "commands":
            yield from failing_commands(page)
        else:
            yield from broken_links(page)
            yield from unknown_parameters(page)
    if what == "names":
        yield from undocumented_flags("mpirun")
        yield from undocumented_flags("ompi_info")
    else:
        yield from stale_reference()


if not PAGES:
    print("needs the source tree")
    sys.exit(77)
sys.exit("\n".join(faults(sys.argv[1])) or None)

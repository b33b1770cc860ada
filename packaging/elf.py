"""What a binary needs of the machine that runs it. A package promises this, and no more."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

MACHINES = {"Advanced Micro Devices X86-64": "x86_64", "AArch64": "aarch64"}
GLIBC = re.compile(r"lib(c|m|dl|pthread|rt|util)\.so\.\d|ld-linux-.*")
LIBGCC = "libgcc_s.so.1"


@dataclass(frozen=True)
class Binary:
    path: Path
    arch: str
    glibc_minor: int
    needs_libgcc: bool

    @property
    def target(self) -> str:
        return f"{self.arch}-unknown-linux-gnu"


def inspect(path: Path) -> Binary:
    command = ["readelf", "--wide", "--file-header", "--dynamic", "--version-info", str(path)]
    report = subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})
    machine = re.findall(r"Machine: +(.*)", report)[0]
    if machine not in MACHINES:
        raise SystemExit(f"{path} is for {machine}, and packages are made for x86-64 and aarch64 only")
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", report)
    for library in libraries:
        if library != LIBGCC and not GLIBC.fullmatch(library):
            raise SystemExit(f"{path} needs {library}, which the packages do not provide; link it statically")
    minors = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", report)]
    if not minors:
        raise SystemExit(f"{path} is not linked against glibc")
    return Binary(path, MACHINES[machine], max(minors), LIBGCC in libraries)

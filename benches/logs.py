"""What an append costs, beside the first measure of its source."""

import os
import shutil
import subprocess
import tempfile
from json import loads
from pathlib import Path

from harness import TWINFS, Mount, mounted, run, twin_name

APPENDED = 1 << 20


def cpu_seconds(mount: Mount) -> float:
    pid = loads(subprocess.check_output([TWINFS, "status", mount.path, "--json"]))["pid"]
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cpu_of_measure(mount: Mount, twin: Path) -> float:
    before = cpu_seconds(mount)
    run("stat", twin)
    return cpu_seconds(mount) - before


def append_and_first(original: Path) -> tuple[float, float]:
    """The daemon's CPU time for the measure after an append of 1 MiB, and for the first measure."""
    with tempfile.TemporaryDirectory(dir=original.parent.parent) as scratch:
        source = Path(scratch, "data", original.name)
        source.parent.mkdir()
        shutil.copyfile(original, source)
        with source.open("rb") as file:
            rows = b"".join(file.readlines(APPENDED)[1:])
        with mounted(source.parent) as mount:
            twin, converted = mount.path / twin_name(source), Path(scratch, twin_name(source))
            first = cpu_of_measure(mount, twin)
            with source.open("ab") as file:
                file.write(rows)
            append = cpu_of_measure(mount, twin)
            run(TWINFS, "convert", source, "-o", converted)
            run("cmp", twin, converted)
    return append, first

"""Writing through a mount, beside writing to its source folder."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import mounted, run, seconds

ROW = b"1,2024-01-01,some words\n"


def large_file(size: int) -> Callable[[Path], None]:
    """In writes of 128 KiB, as `cat` makes them. The wait for the disk, which is the same both ways, is left out."""
    blocks = max(1, size >> 17)
    return lambda folder: run(
        "dd", "if=/dev/zero", f"of={folder}/large", "bs=128K", f"count={blocks}", "status=none"
    )


def many_files(count: int) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        for number in range(count):
            (folder / f"{number}.csv").write_bytes(b"id,day,remark\n" + ROW * 40)

    return write


def write_seconds(home: Path, write: Callable[[Path], None], *flags: str) -> float:
    """With no flags, the folder is not mounted."""
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        source = Path(scratch, "data")
        source.mkdir()
        if not flags:
            os.sync()
            return seconds(lambda: write(source))
        with mounted(source, *flags) as mount:
            return seconds(lambda: write(mount.path))

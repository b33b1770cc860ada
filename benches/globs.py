"""A query on static twins, while a sibling of their sources is appended to."""

import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from harness import mounted, seconds

STATIC_FILES = 30
STATIC_ROWS = 50_000
LOG_BYTES = 53_000_000
HEADER = "id,amount,day,remark\n"
# Long enough for several of the daemon's looks at the growing file.
SECONDS_OF_QUERIES = 6


def rows(count: int) -> str:
    return "".join(f"{n},{n * 7919 % 9000}.25,2024-03-{n % 28 + 1:02},row {n:x}\n" for n in range(count))


@contextmanager
def appending(log: Path) -> Iterator[None]:
    """Adds 4 KiB to the log every 10 ms, whether or not that ends a row."""
    text, is_over = rows(STATIC_ROWS).encode(), threading.Event()

    def append() -> None:
        with log.open("ab", buffering=0) as file:
            while not is_over.is_set():
                for start in range(0, len(text), 4096):
                    file.write(text[start : start + 4096])
                    is_over.wait(0.01)

    writer = threading.Thread(target=append)
    writer.start()
    try:
        yield
    finally:
        is_over.set()
        writer.join()


def query_seconds(point: Path) -> float:
    """The mean of many queries, so that a rare long wait counts too."""
    query = f"SELECT sum(amount), count(DISTINCT remark) FROM '{point}/day-*.parquet'"
    times: list[float] = []
    end = time.monotonic() + SECONDS_OF_QUERIES
    while time.monotonic() < end:
        times.append(seconds(lambda: duckdb.execute(query).fetchall()))
    return statistics.mean(times)


def beside_a_growing_sibling(scratch: Path, *flags: str) -> dict[str, float]:
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        source, text = Path(folder), rows(STATIC_ROWS)
        for day in range(STATIC_FILES):
            (source / f"day-{day:02}.csv").write_text(HEADER + text)
        log = source / "log.csv"
        log.write_text(HEADER + text * (LOG_BYTES // len(text) + 1))
        with mounted(source, *flags) as mount:
            query_seconds(mount.path)
            quiet = query_seconds(mount.path)
            with appending(log):
                return {"growing": query_seconds(mount.path), "quiet": quiet}

"""Engines query the twin of a log while it is written in blocks that end in mid-row."""

import itertools
import os
import random
import threading
from contextlib import contextmanager

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

QUERIES = int(os.environ.get("TWINFS_LOG_QUERIES", "100"))
BLOCK = 4096

READERS = {
    "duckdb": lambda twin: duckdb.sql(f"FROM '{twin}'").to_arrow_table(),
    "polars": lambda twin: pl.scan_parquet(twin).collect().to_arrow(),
    "pyarrow": pq.read_table,
}


def remark(n):
    return f"row {n} is whole"


def blocks():
    pending = "n,remark\n"
    for n in itertools.count():
        pending += f"{n},{remark(n)}\n"
        if len(pending) >= BLOCK:
            yield pending[:BLOCK].encode()
            pending = pending[BLOCK:]


class Log:
    def __init__(self, path):
        self.path = path
        self.start()

    def start(self):
        """A new log takes the name with its first rows in it, since an empty file is no table."""
        draft = self.path.with_name("draft")
        self.file, self.blocks = draft.open("wb", buffering=0), blocks()
        self.append()
        draft.rename(self.path)

    def append(self):
        self.file.write(next(self.blocks))

    def rotate(self):
        os.link(self.path, self.path.with_name(f"old.{self.path.stat().st_ino}"))
        with self.file:
            self.start()

    def truncate(self):
        self.file.truncate(BLOCK)
        self.file.seek(BLOCK)
        self.blocks = itertools.islice(blocks(), 1, None)


@contextmanager
def written(path, restart):
    log, is_done, pauses = Log(path), threading.Event(), random.Random(1)

    def write():
        for count in itertools.count(1):
            if is_done.wait(0.01 * 60 ** pauses.random()):
                return
            if restart and count % 5 == 0:
                restart(log)
            else:
                log.append()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        is_done.set()
        writer.join()
        log.file.close()


def whole_rows(table):
    count = table.num_rows
    assert table["n"].to_pylist() == list(range(count))
    assert table["remark"][-1].as_py() == remark(count - 1)
    return count


@pytest.mark.parametrize("reader", READERS)
def test_no_query_fails_or_sees_a_torn_row(mount, tmp_path, reader):
    twin, counts = mount(tmp_path) / "log.parquet", []
    with written(tmp_path / "log.csv", None):
        while len(counts) < QUERIES or len(set(counts)) < 10:
            counts.append(whole_rows(READERS[reader](twin)))
    assert counts == sorted(counts)


@pytest.mark.parametrize("restart", [Log.rotate, Log.truncate])
@pytest.mark.parametrize("reader", READERS)
def test_queries_follow_a_log_that_starts_again(mount, tmp_path, reader, restart):
    twin, counts = mount(tmp_path) / "log.parquet", []
    with written(tmp_path / "log.csv", restart):
        while sum(later < earlier for earlier, later in itertools.pairwise(counts)) < 3:
            counts.append(whole_rows(READERS[reader](twin)))

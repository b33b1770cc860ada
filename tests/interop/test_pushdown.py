"""Filters read little of a twin, by the daemon's counters."""

import random

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from harness import write

ROWS = 600_000
FLAGS = ("--set", "row_group_size=1MiB")
LOOKUPS = {
    "duckdb": lambda path, n: (
        duckdb.connect().sql(f"SELECT key FROM '{path}' WHERE id = {n}").fetchall()[0][0]
    ),
    "polars": lambda path, n: pl.scan_parquet(path).filter(id=n).collect()["key"].item(),
    "pyarrow": lambda path, n: pq.read_table(path, filters=[("id", "=", n)])["key"][0].as_py(),
}


@pytest.fixture(scope="module")
def keys():
    return random.Random(3).sample(range(10**15), ROWS)


@pytest.fixture(scope="module")
def source(tmp_path_factory, keys):
    lines = "".join(f"{n},{key},user {key:x}\n" for n, key in enumerate(keys))
    return write(tmp_path_factory.mktemp("source") / "t.csv", "id,key,name\n" + lines).parent


def share_read(mount):
    return mount.counters()["twin_bytes_served"] / (mount / "t.parquet").stat().st_size


@pytest.mark.parametrize("reader", LOOKUPS)
def test_a_filter_on_a_sorted_column_reads_little(mount, source, keys, reader):
    mounted = mount(source, *FLAGS)
    assert LOOKUPS[reader](mounted / "t.parquet", ROWS // 2) == keys[ROWS // 2]
    assert 0 < share_read(mounted) < 0.1


def test_a_bloom_filter_makes_a_point_lookup_read_little(mount, source, keys):
    shares = []
    for flags in ((), ("--set", "bloom_filter=name")):
        mounted = mount(source, *FLAGS, *flags)
        query = f"SELECT id FROM '{mounted / 't.parquet'}' WHERE name = 'user {keys[1234]:x}'"
        assert duckdb.connect().sql(query).fetchall() == [(1234,)]
        shares.append(share_read(mounted))
    assert shares[1] < shares[0] / 2


@pytest.mark.parametrize(("column", "literal"), [("key", "{}"), ("name", "'user {:x}'")])
def test_a_bloom_filter_loses_no_row(mount, source, keys, column, literal):
    twin = mount(source, *FLAGS, "--set", f"bloom_filter={column}") / "t.parquet"
    with duckdb.connect() as db:
        probe = f"FROM parquet_bloom_probe('{twin}', '{column}', {literal.format(keys[0])})"
        assert db.sql(f"SELECT avg(bloom_filter_excludes::INT) {probe}").fetchall()[0][0] > 0.8
        for n in [*range(0, ROWS, 4999), ROWS - 1]:
            assert db.sql(
                f"SELECT id FROM '{twin}' WHERE {column} = {literal.format(keys[n])}"
            ).fetchall() == [(n,)]

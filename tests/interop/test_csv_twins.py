"""Tools that know only text read CSV twins."""

import csv

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import samples
from harness import run

ROWS = list(enumerate(samples.AWKWARD_TEXTS * 500))


@pytest.fixture
def twin(mount, tmp_path):
    table = pa.table(list(zip(*ROWS, strict=True)), names=["id", "words, quoted"])
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=700)
    return mount(tmp_path) / "t.csv"


def test_python_csv(twin):
    with twin.open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["id", "words, quoted"], *([str(n), words] for n, words in ROWS)]


def test_sqlite_import(twin):
    output = run("sqlite3", ":memory:", f".import --csv {twin} t", 'SELECT id, hex("words, quoted") FROM t')
    assert output.splitlines() == [f"{n}|{words.encode().hex().upper()}" for n, words in ROWS]


def test_awk(mount, tpch_parquet):
    quantities = pq.read_table(tpch_parquet / "lineitem.parquet")["l_quantity"]
    program = 'NR > 1 { rows++; total += $5 } END { printf "%d %.2f", rows, total }'
    output = run("awk", "-F,", program, mount(tpch_parquet) / "lineitem.csv")
    assert output == f"{len(quantities)} {pc.sum(quantities)}"

"""PostgreSQL and SQLite load CSV twins with the statements that `twinfs ddl` prints."""

import json
import os
import shutil
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import samples
from harness import attempt, background, ddl, run, wait_until

HOSTILE_NAMES = ['a"b', "x); DROP TABLE t; --", "it's", "select", "back\\slash", ":name", "é ü", "`id`"]
TYPED = pa.table(
    {
        "n": [2**63 - 1, None],
        "flag": [True, None],
        "ratio": [0.1, None],
        "price": [Decimal("12.50"), None],
        "day": [date(2024, 1, 31), None],
        "at": [datetime(2024, 1, 31, 14, 13, tzinfo=UTC), None],
        "tags": [["a", None], None],
    }
)


@pytest.fixture(scope="module")
def psql():
    """A private cluster with no TCP port. The server refuses to run as root."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert installed[-1], "PostgreSQL is not installed"
    programs = Path(installed[-1]).parent
    with tempfile.TemporaryDirectory() as home:
        owner = {"cwd": home} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in owner:
            shutil.chown(home, "nobody")
        run(
            programs / "initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync", **owner
        )
        server = [programs / "postgres", "-D", "data", "-k", home, "-h", "", "-c", "timezone=UTC"]
        client = [programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", home, "-U", "test", "postgres"]
        with background(server, Path(home, "log"), **owner) as process:
            wait_until(lambda: attempt(*client, "-c", "").returncode == 0, process, Path(home, "log"))
            yield client


@pytest.fixture
def load(request):
    """`load(dialect, path, table)` runs the statements for `path`, and gives the rows of `table`."""

    def load(dialect, path, table="t"):
        script, name = ddl(path, dialect), '"' + table.replace('"', '""') + '"'
        if dialect == "sqlite":
            return json.loads(run("sqlite3", "-bail", input=f"{script}.mode json\nSELECT * FROM {name};\n"))
        script = f"BEGIN;\n{script}SELECT json_agg(found) FROM {name} found;\nROLLBACK;\n"
        return json.loads(run(*request.getfixturevalue("psql"), input=script))

    return load


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_values_are_typed(load, mount, tmp_path, dialect):
    pq.write_table(TYPED, tmp_path / "t.parquet")
    at, tags = {
        "postgres": ("2024-01-31T14:13:00+00:00", ["a", None]),
        "sqlite": ("2024-01-31 14:13:00+00:00", '["a",null]'),
    }[dialect]
    assert [list(row.values()) for row in load(dialect, mount(tmp_path) / "t.csv")] == [
        [2**63 - 1, True, 0.1, 12.5, "2024-01-31", at, tags],
        [None] * 7,
    ]


@pytest.mark.parametrize(("dialect", "flags"), [("postgres", ()), ("sqlite", ("--set", "csv_null=NULL"))])
def test_nulls_and_empty_strings_stay_apart(load, mount, tmp_path, dialect, flags):
    rows = [{"id": n, "words": words} for n, words in enumerate([None, *samples.AWKWARD_TEXTS, "\\."])]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert load(dialect, mount(tmp_path, *flags) / "t.csv") == rows


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_hostile_names_stay_names(load, mount, tmp_path, dialect):
    rows = [{name: n for n, name in enumerate(HOSTILE_NAMES)}]
    table = 'it\'s "a" table; --'
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{table}.parquet")
    assert load(dialect, mount(tmp_path, name='o\'dd "x" \\ `y`;') / f"{table}.csv", table) == rows


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_partitions_become_columns(load, mount, tmp_path, dialect):
    for n, city in enumerate(["O'Hare", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"]):
        (tmp_path / "t" / f"city={city}").mkdir(parents=True)
        pq.write_table(pa.table({"id": [n]}), tmp_path / "t" / f"city={city}" / "part.parquet")
    rows = load(dialect, mount(tmp_path, "--only", "csv") / "t")
    assert sorted(tuple(row.values()) for row in rows) == [(0, "O'Hare"), (1, None), (2, "a/b")]

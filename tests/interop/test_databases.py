"""PostgreSQL and SQLite load tables with the statements that `twinfs ddl` prints."""

import json
import math
import os
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import samples
from harness import attempt, background, ddl, ddl_notes, ddl_refusal, run, wait_until, write

both_databases = pytest.mark.parametrize("dialect", ["postgres", "sqlite"])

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
def load(request, tmp_path_factory):
    """`load(dialect, path, table, select)` runs the script for `path`, and gives the rows of `table`."""

    def load(dialect, path, table="t", select="*"):
        script, name = ddl(path, dialect), '"' + table.replace('"', '""') + '"'
        query = f"SELECT {select} FROM {name}"
        if dialect == "sqlite":
            file = tmp_path_factory.mktemp("sqlite") / "db"
            assert run("sqlite3", "-bail", file, input=script) == ""
            with closing(sqlite3.connect(file)) as database:
                database.row_factory = sqlite3.Row
                assert database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 1
                return [dict(row) for row in database.execute(query)]
        script = f"BEGIN;\n{script}SELECT json_agg(found) FROM ({query}) found;\nROLLBACK;\n"
        return json.loads(run(*request.getfixturevalue("psql"), input=script))

    return load


@pytest.fixture
def twin_of(mount, tmp_path):
    """`twin_of(columns, *flags)` is the CSV twin of a Parquet file with those columns."""

    def twin_of(columns, *flags):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet")
        return mount(tmp_path, *flags) / "t.csv"

    return twin_of


def values(rows):
    return [value for row in rows for value in row.values()]


@both_databases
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


@both_databases
@pytest.mark.parametrize("flags", [(), ("--set", "csv_null=NULL"), ("--set", "csv_null=\\N")])
def test_nulls_and_empty_strings_stay_apart(load, mount, tmp_path, dialect, flags):
    rows = [{"id": n, "words": words} for n, words in enumerate([None, *samples.AWKWARD_TEXTS, "\\."])]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert load(dialect, mount(tmp_path, *flags) / "t.csv") == rows


@both_databases
def test_hostile_names_stay_names(load, mount, tmp_path, dialect):
    rows = [{name: n for n, name in enumerate(HOSTILE_NAMES)}]
    table = 'it\'s "a" table; --'
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{table}.parquet")
    assert load(dialect, mount(tmp_path, name='o\'dd "x" \\ `y`;') / f"{table}.csv", table) == rows


@both_databases
def test_partitions_become_columns(load, mount, tmp_path, dialect):
    for n, city in enumerate(["O'Hare", "__HIVE_DEFAULT_PARTITION__", "a%2Fb%0A\\"]):
        (tmp_path / "t" / f"city={city}").mkdir(parents=True)
        pq.write_table(pa.table({"id": [n]}), tmp_path / "t" / f"city={city}" / "part.parquet")
    rows = load(dialect, mount(tmp_path, "--only", "csv") / "t")
    assert sorted(tuple(row.values()) for row in rows) == [(0, "O'Hare"), (1, None), (2, "a/b\n\\")]


@both_databases
def test_a_twin_that_the_database_reads_right_is_named_and_not_copied(twin_of, dialect):
    twin = twin_of({"n": [1, None], "words": ["a value", None]})
    assert str(twin) in ddl(twin, dialect)
    assert "a value" not in ddl(twin, dialect)
    assert ddl_notes(twin, dialect) == ""


@both_databases
@pytest.mark.parametrize(
    ("column", "flags"),
    [
        (["a", None, "b"], ()),
        (["a", "", "b"], ()),
        (["a", "", None], ()),
        (["NULL", None], ("--set", "csv_null=NULL")),
        (["a", None], ("--set", "csv_null=\\.")),
        ([0, None, 1], ("--set", "csv_null=0")),
        (["a\n\\.\nb", "c\r\n\\.\r\nd", "\\."], ()),
        (["a\r\nb", "c\r", " ", "\ufeffd"], ()),
        (["=1+1", None], ("--set", "profile=excel")),
        ([1.5, None], ("--set", "csv_decimal=,", "--set", "csv_header=false")),
    ],
)
def test_a_table_of_one_column_keeps_its_values(load, twin_of, dialect, column, flags):
    assert values(load(dialect, twin_of({"v": column}, *flags))) == column


@both_databases
def test_text_in_the_script_stays_text(load, twin_of, dialect):
    texts = [
        *HOSTILE_NAMES,
        "\\",
        "\\'; --",
        "\n.quit\n",
        "\n\\q\n",
        "\ngo\n",
        "~n~t\n~0\r",
        "\n\\.\n",
        "",
        None,
    ]
    twin = twin_of({"v": texts * 500})
    assert "holds the rows" in ddl_notes(twin, dialect)
    assert values(load(dialect, twin)) == texts * 500


def test_a_nul_is_kept(load, twin_of):
    twin = twin_of({"v": ["a\0b", "c", "d"]})
    assert values(load("sqlite", twin)) == ["a\0b", "c", "d"]
    assert values(load("postgres", twin)) == ["\\x610062", "\\x63", "\\x64"]
    assert 'column "v" is bytea' in ddl_notes(twin, "postgres")


def test_postgres_keeps_as_text_what_it_would_round_or_refuse(load, twin_of):
    twin = twin_of(
        {
            "clock": pa.array([86_399_999_999_999], pa.time64("ns")),
            "at": pa.array([1], pa.timestamp("ns")),
            "day": pa.array([-3_000_000], pa.date32()),
            "whole": pa.array([1000], pa.timestamp("ns")),
        }
    )
    assert values(load("postgres", twin)) == [
        "23:59:59.999999999",
        "1970-01-01 00:00:00.000000001",
        "-6244-04-12",
        "1970-01-01T00:00:00.000001",
    ]
    notes = ddl_notes(twin, "postgres")
    assert [f'"{name}" is text' in notes for name in ["clock", "at", "day", "whole"]] == [True] * 3 + [False]


def test_postgres_takes_years_of_any_sign_and_length(load, twin_of):
    days = [-2_440_587, -735_525, -719_469, -719_163, 0, 2_932_897, 100_000_000]
    micros = [day * 86_400_000_000 + 1 for day in days]
    twin = twin_of(
        {
            "day": pa.array(days, pa.date32()),
            "at": pa.array(micros, pa.timestamp("us")),
            "instant": pa.array(micros, pa.timestamp("us", "UTC")),
        }
    )
    select = "day - '1970-01-01' AS a, at::date - '1970-01-01' AS b, instant::date - '1970-01-01' AS c"
    assert values(load("postgres", twin, select=select)) == [day for day in days for _ in range(3)]


def test_postgres_keeps_nan_apart_from_a_null_of_that_name(load, twin_of):
    twin = twin_of({"n": [1, 2], "x": [math.nan, None]}, "--set", "csv_null=NaN")
    assert values(load("postgres", twin, select="x")) == ["NaN", None]


def test_postgres_gets_names_that_it_takes(load, twin_of):
    names = ["xmin", "ctid", "a" * 63, "A" * 63, "é" * 40, "é" * 41]
    twin = twin_of({name: [n] for n, name in enumerate(names)})
    fitted = ["xmin_2", "ctid_2", "a" * 63, "A" * 56, "é" * 28, "é" * 28 + "_2"]
    assert load("postgres", twin) == [{name: n for n, name in enumerate(fitted)}]
    assert '"xmin" is called "xmin_2"' in ddl_notes(twin, "postgres")


@pytest.mark.parametrize("other", [1.5, 1e308], ids=["imported", "inserted"])
def test_sqlite_has_infinities_and_is_told_of_nan(load, twin_of, other):
    twin = twin_of({"x": [math.nan, math.inf, -math.inf, other, None]})
    assert values(load("sqlite", twin)) == [None, math.inf, -math.inf, other, None]
    assert 'column "x" has NaN' in ddl_notes(twin, "sqlite")


@both_databases
@pytest.mark.parametrize("places", [4, 6, 20])
def test_doubles_keep_every_bit(load, twin_of, dialect, places):
    rng = random.Random(places)
    numbers = [round(rng.uniform(-180, 180), places) for _ in range(30_000)]
    if places == 20:
        numbers += [5e-324, 1.7976931348623157e308, *(rng.random() * 10.0**n for n in range(-320, 308))]
    assert [float(x) for x in values(load(dialect, twin_of({"x": numbers})))] == numbers


def test_sqlite_has_decimals_as_numbers_unless_it_would_round_them(load, twin_of):
    short, long = ["9.00", "10.00", "100.50"], ["1.00", "2.00", "9007199254740993.01"]
    kind = pa.decimal128(18, 2)
    twin = twin_of({"a": pa.array(map(Decimal, short), kind), "b": pa.array(map(Decimal, long), kind)})
    assert values(load("sqlite", twin, select="max(a)")) == [100.5]
    assert values(load("sqlite", twin, select="b")) == long
    assert 'column "b" is TEXT' in ddl_notes(twin, "sqlite")


@both_databases
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", None], ids=["source", "twin", "no mount"])
def test_a_csv_source_is_loaded_with_its_types(load, mount, tmp_path, dialect, name):
    text = "n;price;day;zip;ok\n1;1.234,5;31.01.2024;00731;TRUE\nNA;;01.02.2024;;false\n"
    source = write(tmp_path / "t.csv", text)
    assert values(load(dialect, mount(tmp_path) / name if name else source)) == [
        *(1, 1234.5, "2024-01-31", "00731", True),
        *(None, None, "2024-02-01", None, False),
    ]


@both_databases
@pytest.mark.parametrize("is_top", [False, True], ids=["with a twin", "top of the mount"])
def test_a_folder_of_csv_parts_is_one_table(load, mount, tmp_path, dialect, is_top):
    write(tmp_path / "t" / "year=2024" / "a.csv", "id,x\n1,2\n")
    write(tmp_path / "t" / "year=2025" / "late" / "b.csv", "x;id\n2.5;2\n")
    folder = mount(tmp_path / "t", name="t").point if is_top else mount(tmp_path) / "t"
    assert load(dialect, folder) == [{"id": 1, "x": 2, "year": 2024}, {"id": 2, "x": 2.5, "year": 2025}]
    assert ('INSERT INTO "t" VALUES' in ddl(folder, dialect)) == is_top


@both_databases
def test_files_in_subfolders_are_loaded_and_others_are_named(load, mount, tmp_path, dialect):
    write(tmp_path / "t" / "late" / "README.md", "no table")
    pq.write_table(pa.table({"id": [1]}), tmp_path / "t" / "a.parquet")
    pq.write_table(pa.table({"id": [2]}), tmp_path / "t" / "late" / "b.parquet")
    folder = mount(tmp_path) / "t"
    assert values(load(dialect, folder)) == [1, 2]
    assert ddl_notes(folder, dialect).count("README.md") == 1


def test_the_sheet_that_is_named_is_the_one_loaded(load, mount, tmp_path):
    book = openpyxl.Workbook()
    for n, sheet in enumerate([book.active, book.create_sheet("second")]):
        sheet.append(["id", "sheet"])
        sheet.append([7, n])
    book.save(tmp_path / "t.xlsx")
    assert values(load("sqlite", mount(tmp_path) / "t.second.parquet", "t.second")) == [7, 1]


@both_databases
def test_too_many_columns_are_refused(twin_of, dialect):
    assert "has 2001 columns" in ddl_refusal(twin_of({f"c{n}": [n] for n in range(2001)}), dialect)

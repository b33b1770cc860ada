"""DuckDB reads tables through the views that `twinfs ddl` prints."""

from datetime import date
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import samples
from harness import ddl, ddl_notes, ddl_refusal, write


@pytest.fixture
def database():
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        yield database


def only_view(database):
    [(name,)] = database.sql("SHOW TABLES").fetchall()
    return database.sql('FROM "' + name.replace('"', '""') + '"')


def test_every_csv_type_arrives(database, mount, tmp_path):
    table = samples.every_csv_type()
    write(tmp_path / "all.csv", samples.csv_text(table))
    database.execute(ddl(mount(tmp_path) / "all.csv", "duckdb"))
    assert only_view(database).to_arrow_table().equals(table)


@pytest.mark.parametrize("name", ["s[1]", "s*", "s?", "s{1}", "_s", 'it\'s "s"; --', "back\\slash"])
def test_a_view_has_the_rows_of_its_file_alone(database, mount, tmp_path, name):
    write(tmp_path / "id=9" / f"{name}.csv", "id\n1\n")
    write(tmp_path / "id=9" / "s1.csv", "id\n2\n")
    database.execute(ddl(mount(tmp_path) / "id=9" / f"{name}.csv", "duckdb"))
    assert only_view(database).fetchall() == [(1,)]


@pytest.mark.parametrize("is_top", [False, True], ids=["with a twin", "top of the mount"])
def test_a_folder_is_one_view(database, mount, tmp_path, is_top):
    for n, city in enumerate(["O'Hare%0A", "__HIVE_DEFAULT_PARTITION__", "NULL"]):
        write(tmp_path / "t" / "day=2024-01-31" / f"city={city}" / "part.csv", f"id\n{n}\n")
    folder = mount(tmp_path / "t").point if is_top else mount(tmp_path) / "t"
    database.execute(ddl(folder, "duckdb"))
    day = date(2024, 1, 31)
    assert sorted(only_view(database).fetchall()) == [(0, day, "O'Hare\n"), (1, day, None), (2, day, "NULL")]
    assert ("has now" in ddl_notes(folder, "duckdb")) == is_top


def test_what_duckdb_would_round_is_foretold(database, mount, tmp_path):
    pq.write_table(pa.table({"n": pa.array([Decimal(1)], pa.decimal256(76, 0))}), tmp_path / "wide.parquet")
    fine = pa.table({"at": pa.array([1001], pa.timestamp("ns"))})
    pq.write_table(fine, tmp_path / "fine.parquet", use_deprecated_int96_timestamps=True)
    folder = mount(tmp_path)
    assert "38 digits" in ddl_refusal(folder / "wide.parquet", "duckdb")
    assert "only its microseconds" in ddl_notes(folder / "fine.parquet", "duckdb")
    database.execute(ddl(folder / "fine.parquet", "duckdb"))
    assert database.sql('SELECT epoch_ns("at") FROM fine').fetchall() == [(1000,)]

"""Values that only a writer's metadata explains come out as that writer reads them back."""

import json
import os
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cells
import sparks
from harness import TWINFS, ddl, run


def rows_of(source: Path) -> list[list[str | None]]:
    twin = source.with_name(f"{source.stem}.twin.csv")
    run(TWINFS, "convert", source, "--output", twin)
    return cells.read_csv(twin)


def explained(source: Path) -> tuple[dict[str, str], str]:
    """The type of each column, and all the notes."""
    found = json.loads(run(TWINFS, "explain", "--json", source))
    return {column["name"]: column["type"] for column in found["columns"]}, "\n".join(found["notes"])


def parsed(text: str | None):
    """JSON with its keys in order."""
    return text and json.loads(text, object_pairs_hook=tuple)


@pytest.fixture(scope="module")
def by_spark(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("by-spark")
    settings = json.dumps(sparks.settings(tmp_path_factory.mktemp("spark")))
    program = Path(__file__).parent / "programs/spark_writers.py"
    run(sys.executable, program, folder, settings, env=os.environ | sparks.ENVIRONMENT)
    return folder


def written(folder: Path, kind: str) -> list[tuple[Path, list]]:
    """Each file of a kind, with the rows that Spark reads from it."""
    answers = sorted(folder.glob(f"{kind}-*.json"))
    assert answers
    return [(next(path.with_suffix("").glob("*.parquet")), json.loads(path.read_text())) for path in answers]


def test_sparks_calendars(by_spark):
    for source, expected in written(by_spark, "calendar"):
        rows = [
            [d, t, n, json.loads(days)[0], json.loads(r)["t"]] for d, t, n, days, r in rows_of(source)[1:]
        ]
        assert [[cell and cell.removesuffix("+00:00") for cell in row] for row in rows] == expected, source
        assert explained(source)[1] == ""


def test_sparks_variants(by_spark):
    for source, expected in written(by_spark, "variant"):
        assert ("typed_value" in str(pq.ParquetFile(source).schema)) == (
            source.parent.name not in ("variant-whole", "variant-unannotated")
        )
        found = [[parsed(cell) for cell in row] for row in rows_of(source)[1:]]
        assert found == [[parsed(cell) for cell in row] for row in expected], source
        assert '"v" json' in ddl(source, "postgres")
        assert "`r` STRUCT<`v`: VARIANT>" in ddl(source, "spark")


def test_sparks_intervals(by_spark):
    source = next(by_spark.glob("intervals/*.parquet"))
    assert rows_of(source)[1] == ["P0M1DT7384S", "P14M0DT0S", '["P0M-1DT-0.500S"]']
    assert '"ym" interval' in ddl(source, "postgres")


@pytest.mark.parametrize(
    "frequency",
    [
        "Y",
        "Y-JUN",
        "Q",
        "Q-MAR",
        "M",
        "2M",
        "W",
        "W-WED",
        "W-SAT",
        "B",
        "D",
        "h",
        "min",
        "s",
        "ms",
        "us",
        "ns",
    ],
)
@pytest.mark.filterwarnings("ignore:Period.*deprecated")
def test_periods(tmp_path, frequency):
    moments = ["1969-12-31 23:59:59.123456789", "1970-01-01", "1888-02-29 05:06:07", None]
    moments += [f"2031-03-{day}" for day in range(20, 32)]
    periods = pd.PeriodIndex([pd.Period(moment, frequency) for moment in moments], name="index")
    pd.DataFrame({"p": periods}, index=periods).to_parquet(tmp_path / "t.parquet")
    texts = [None if period is pd.NaT else str(period) for period in periods]
    assert rows_of(tmp_path / "t.parquet")[1:] == [[text, text] for text in texts]
    assert ('column "p"' in explained(tmp_path / "t.parquet")[1]) == (frequency in ("Y-JUN", "Q-MAR", "2M"))


@pytest.mark.parametrize("index", [range(2029, 7029), range(10, -40, -7), range(5, 5)])
def test_a_named_range_index_is_a_column(tmp_path, index):
    frame = pd.DataFrame({"n": range(len(index))}, index=pd.RangeIndex.from_range(index, name="year"))
    frame.attrs["mean"] = float("nan")
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=1500)
    assert rows_of(tmp_path / "t.parquet") == [
        ["year", "n"],
        *([str(y), str(n)] for n, y in enumerate(index)),
    ]
    assert '"year" bigint' in ddl(tmp_path / "t.parquet", "postgres")
    assert "year" not in ddl(tmp_path / "t.parquet", "spark").partition("LOCATION")[0]


def test_a_range_that_does_not_fit_the_rows_gets_a_note(tmp_path):
    frame = pd.DataFrame({"n": [5, 7, 9]}, index=pd.RangeIndex(2029, 2032, name="year"))
    pq.write_table(pa.Table.from_pandas(frame).slice(1), tmp_path / "t.parquet")
    assert rows_of(tmp_path / "t.parquet") == [["n"], ["7"], ["9"]]
    assert 'column "year" is left out' in explained(tmp_path / "t.parquet")[1]


@pytest.mark.parametrize(
    "kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"]
)
def test_duckdbs_infinities(tmp_path, kind):
    query = f"SELECT s::{kind} AS t, [s::{kind}] AS l FROM (VALUES ('infinity'), ('-infinity')) v(s)"
    duckdb.sql(f"COPY ({query}) TO '{tmp_path}/t.parquet'")
    assert rows_of(tmp_path / "t.parquet")[1:] == [
        ["infinity", '["infinity"]'],
        ["-infinity", '["-infinity"]'],
    ]


def test_the_last_moment_of_pandas_is_not_infinity(tmp_path):
    pd.DataFrame({"t": [pd.Timestamp.max, pd.Timestamp.min]}).to_parquet(tmp_path / "t.parquet")
    assert rows_of(tmp_path / "t.parquet")[1:] == [[str(pd.Timestamp.max)], [str(pd.Timestamp.min)]]


VARIANTS = {
    "{'a': 1, 'b': [1.5::DOUBLE, NULL]}": '{"a":1,"b":[1.5,null]}',
    "{'a': 'x', 'c': {'d': true}}": '{"a":"x","c":{"d":true}}',
    "[[1], []]": "[[1],[]]",
    "-5::TINYINT": "-5",
    "-12.50::DECIMAL(5,2)": "-12.50",
    "-1.5::DECIMAL(30,1)": "-1.5",
    "0.1::FLOAT": "0.1",
    "'nan'::DOUBLE": '"NaN"',
    "'say \"é\"'": '"say \\"é\\""',
    "DATE '1969-01-31'": '"1969-01-31"',
    "TIME '14:13:00'": '"14:13:00"',
    "TIMESTAMP '2024-01-31 14:13:00.5'": '"2024-01-31 14:13:00.500"',
    "TIMESTAMPTZ '2024-01-31 14:13:00+00'": '"2024-01-31 14:13:00+00:00"',
    "TIMESTAMP_NS '2024-01-31 14:13:00.000000001'": '"2024-01-31 14:13:00.000000001"',
    "'\\x00\\xff'::BLOB": '"00ff"',
    "'00112233-4455-6677-8899-aabbccddeeff'::UUID": '"00112233-4455-6677-8899-aabbccddeeff"',
}


@pytest.mark.parametrize("shape", [None, "STRUCT(a INTEGER, b DOUBLE[])", "INTEGER[][]", "DATE", "VARCHAR"])
def test_duckdbs_variants(tmp_path, shape):
    values = ",".join(f"(({value})::VARIANT)" for value in VARIANTS)
    query = f"SELECT v FROM range(400) r(n), (VALUES {values}) t(v)"
    shredding = f", SHREDDING {{v: '{shape}'}}" if shape else ""
    duckdb.sql(f"COPY ({query}) TO '{tmp_path}/t.parquet' (FORMAT parquet{shredding})")
    assert sorted(rows_of(tmp_path / "t.parquet")[1:]) == sorted([[text] for text in VARIANTS.values()] * 400)


def test_a_duration_keeps_its_number_and_a_note_gives_its_unit(tmp_path):
    nested = pa.array([[("k", [7])]], pa.map_(pa.string(), pa.list_(pa.duration("ns"))))
    pq.write_table(pa.table({"wait": pa.array([90], pa.duration("s")), "m": nested}), tmp_path / "t.parquet")
    assert rows_of(tmp_path / "t.parquet")[1] == ["90", '{"k":[7]}']
    types, notes = explained(tmp_path / "t.parquet")
    assert types["wait"] == "duration"
    assert 'column "wait" is a duration, shown as a number of seconds' in notes
    assert 'in column "m" is a duration, shown as a number of nanoseconds' in notes


def test_an_extension_type_gets_a_note(tmp_path):
    pd.DataFrame({"span": pd.interval_range(0, 2), "n": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    assert explained(tmp_path / "t.parquet")[1].startswith(
        'column "span" has the Arrow extension type "pandas.int'
    )


def test_a_geometry_gets_a_note(tmp_path):
    query = "SELECT 'POINT (1 2)'::GEOMETRY AS place"
    for version in ("V1", "NONE"):
        duckdb.sql(f"COPY ({query}) TO '{tmp_path}/t.parquet' (GEOPARQUET_VERSION '{version}')")
        assert 'column "place"' in explained(tmp_path / "t.parquet")[1]


def test_more_row_groups_than_16_bits_count(tmp_path):
    pq.write_table(pa.table({"n": range(70_000)}), tmp_path / "t.parquet", row_group_size=1)
    assert rows_of(tmp_path / "t.parquet")[1:] == [[str(n)] for n in range(70_000)]

"""The CSV twin of a Parquet file agrees with pyarrow, cell by cell."""

import errno

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cells
import samples
from harness import TWINFS, attempt, corpus

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
TIMES = [pa.date32(), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]
STAMPS = [pa.timestamp(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "UTC")]
DECIMALS = [pa.decimal128(5, 2), pa.decimal128(18, 0), pa.decimal128(38, 38), pa.decimal256(76, 20)]
FIXED = [pa.binary(3), pa.uuid()]
STRINGS = [pa.string(), pa.binary()]
FLAT = [pa.null(), pa.bool_(), *INTEGERS, *FLOATS, *TIMES, *STAMPS, *DECIMALS, *FIXED, *STRINGS]
POINT = pa.struct([pa.field("x", pa.float64(), nullable=False), ("label", pa.string())])
NESTED = [
    *(pa.list_(kind) for kind in FLAT if kind != pa.uuid()),
    POINT,
    pa.list_(pa.list_(pa.list_(pa.int32()))),
    pa.list_(pa.field("element", POINT, nullable=False)),
    pa.map_(pa.string(), pa.list_(POINT)),
    pa.map_(pa.int32(), pa.map_(pa.date32(), pa.bool_())),
    pa.struct([("inner", POINT), ('odd "name"', pa.list_(pa.string()))]),
]
SMALL_PAGES = {"row_group_size": 250, "data_page_size": 200, "write_batch_size": 17}


def check(mount, folder, kinds, read_as="ns", **options):
    table = samples.any_table({f"c{at} {kind}": kind for at, kind in enumerate(kinds)}, 600)
    pq.write_table(table, folder / "t.parquet", **SMALL_PAGES, **options)
    table = pq.read_table(folder / "t.parquet", coerce_int96_timestamp_unit=read_as)
    cells.assert_csv_holds(mount(folder) / "t.csv", table.schema, cells.values(table))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_flat_types(mount, tmp_path, codec, version):
    check(mount, tmp_path, FLAT, compression=codec, data_page_version=version)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_nested_types(mount, tmp_path, dictionary, version):
    check(mount, tmp_path, NESTED, use_dictionary=dictionary, data_page_version=version)


ENCODINGS = {
    "PLAIN": FLAT,
    "RLE": [pa.bool_(), pa.bool_()],
    "DELTA_BINARY_PACKED": INTEGERS + TIMES + STAMPS,
    "DELTA_LENGTH_BYTE_ARRAY": STRINGS,
    "DELTA_BYTE_ARRAY": STRINGS + FIXED + DECIMALS,
    "BYTE_STREAM_SPLIT": FLOATS + INTEGERS + FIXED + DECIMALS,
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("name", ENCODINGS)
def test_encodings(mount, tmp_path, name, version):
    check(
        mount,
        tmp_path,
        ENCODINGS[name],
        use_dictionary=False,
        column_encoding=name,
        data_page_version=version,
    )


def test_a_dictionary_that_overflows(mount, tmp_path):
    check(mount, tmp_path, FLAT, dictionary_pagesize_limit=64)


def test_decimals_stored_as_integers(mount, tmp_path):
    check(mount, tmp_path, DECIMALS, store_decimal_as_integer=True)


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_int96(mount, tmp_path, unit):
    kinds = [pa.timestamp(unit), pa.list_(pa.timestamp(unit))]
    check(mount, tmp_path, kinds, read_as=unit, use_deprecated_int96_timestamps=True, store_schema=False)


# What Spark, which wrote the file, reads in that column and row: the year 290000, where pyarrow overflows.
MISREAD_BY_PYARROW = {"int96_from_spark.parquet": {(0, 5): 9089380393200000000 * 1000}}


@pytest.mark.parametrize("source", corpus("parquet", "*.parquet") + corpus("old-writers", "*.parquet"))
def test_public_file(mount, source):
    twin = mount(source.parent) / f"{source.stem}.csv"
    expected = source.with_name(source.name + ".expected")
    if expected.exists():
        assert cells.read_csv(twin)[1:] == cells.read_csv(expected)[1:]
    # As nanoseconds, pyarrow's INT96 overflows outside the years 1678 to 2261.
    table = pq.read_table(source, coerce_int96_timestamp_unit="us")
    columns = cells.values(table)
    for (column, row), value in MISREAD_BY_PYARROW.get(source.name, {}).items():
        columns[column][row] = value
    cells.assert_csv_holds(twin, table.schema, columns)


@pytest.mark.parametrize("source", corpus("parquet", "*.encrypted"))
def test_an_encrypted_file_is_refused_by_that_name(mount, tmp_path, source):
    (tmp_path / "secret.parquet").symlink_to(source)
    twin = mount(tmp_path) / "secret.csv"
    with pytest.raises(OSError) as refusal:
        twin.open()
    assert refusal.value.errno == errno.EIO
    explained = attempt(TWINFS, "explain", twin)
    assert explained.returncode == 1
    assert "is encrypted" in explained.stdout + explained.stderr


def test_duckdbs_steps_of_more_than_32_bits(mount, tmp_path):
    values = [2**31 - 1, -(2**31), 7, 2**31 - 2]
    rows = ",".join(f"({value})" for value in values)
    query = f"SELECT v::INTEGER AS v FROM (VALUES {rows}) t(v)"
    duckdb.sql(f"COPY ({query}) TO '{tmp_path}/t.parquet' (PARQUET_VERSION v2)")
    assert (mount(tmp_path) / "t.csv").read_text().split() == ["v", *map(str, values)]


@pytest.mark.parametrize(
    ("dtype", "values"), [(pl.Int128, [1, -2, -(2**127), 2**127 - 1]), (pl.UInt128, [1, 2**128 - 1])]
)
def test_the_128_bit_integers_of_polars_are_numbers(mount, tmp_path, dtype, values):
    frame = pl.DataFrame({"flat": pl.Series(values, dtype=dtype)})
    frame.with_columns(nested=pl.concat_list("flat")).write_parquet(tmp_path / "t.parquet")
    assert (mount(tmp_path) / "t.csv").read_text().split() == ["flat,nested", *(f"{n},[{n}]" for n in values)]

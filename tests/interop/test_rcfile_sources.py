"""Twins of the RCFiles that Hive's own writer makes hold what Spark reads back from them."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparks
from harness import TWINFS, attempt, run

SERDES = {"text": "ColumnarSerDe", "binary": "LazyBinaryColumnarSerDe"}
HADOOP = "org.apache.hadoop.io.compress"
# Hadoop's zstd needs a native library, and its LZO is shipped apart. Trino's codecs write the same bytes.
CODECS = {
    "none": None,
    "zlib": f"{HADOOP}.DefaultCodec",
    "gzip": f"{HADOOP}.GzipCodec",
    "snappy": f"{HADOOP}.SnappyCodec",
    "lz4": f"{HADOOP}.Lz4Codec",
    "bzip2": f"{HADOOP}.BZip2Codec",
    "zstd": "io.airlift.compress.zstd.ZstdCodec",
    "lzo": "io.airlift.compress.lzo.LzoCodec",
}

# Each column's type, and its first values. The rows after those are null.
TYPES = {
    "b": ("boolean", "true", "false"),
    "i8": ("tinyint", "-128", "127", "0"),
    "i16": ("smallint", "-32768", "32767", "1"),
    "i32": ("int", "-2147483648", "2147483647", "-112", "-113", "128"),
    "i64": ("bigint", "-9223372036854775808", "9223372036854775807", "127"),
    "f32": ("float", "0.1", "'-Infinity'", "3.4e38"),
    "f64": ("double", "0.1", "'Infinity'", "1e-300", "1e21"),
    "s": ("string", "'a,\"b\"'", "''", "'é\\n日本'", "'NULL'"),
    "v": ("varchar(5)", "'02139'"),
    "c": ("char(3)", "'ab'"),
    "raw": ("binary", "X'00ff80'", "X'bf'"),
    "day": ("date", "'2024-02-29'", "'1969-12-31'", "'1000-01-01'", "'9999-12-31'"),
    "at": (
        "timestamp",
        "'2024-01-31 14:13:00'",
        "'1969-12-31 23:59:59.5'",
        "'2100-01-01 00:00:00.000001'",
        "'1000-01-01 01:02:03'",
        "'1970-01-01 00:00:00.12'",
    ),
    "d": ("decimal(9,2)", "1.5", "-9999999.99", "0", "100"),
    "wide": ("decimal(38,10)", "'-1234567890123456789012345678.0123456789'", "'0.0000000001'"),
    "list": ("array<int>", "array(1, NULL, 300, 4, 5, 6, 7, 8, 9)", "array()", "array(NULL)"),
    "pairs": ("map<string,array<string>>", "map('a', array('x', '', NULL), 'b', NULL)", "map()"),
    "point": (
        "struct<x:double,tags:array<struct<n:decimal(4,1),at:timestamp>>>",
        "struct(1.5, array(struct(2.5, '2024-01-31 00:00:00.25'), NULL, struct(NULL, NULL)))",
        "struct(NULL, NULL)",
    ),
}
ORDERS = {"id": "bigint", "zip": "string", "kg": "double", "day": "date", "nothing": "string"}
ORDER_VALUES = """id, lpad(id * 37 % 9000, 5, '0'), if(id % 7 = 3, NULL, id / 4),
    date_add(DATE '2024-01-01', int(id % 900)), NULL"""


@dataclass
class Table:
    path: Path
    types: dict[str, str]
    rows: pa.Table

    def flags(self, typed=True):
        types = [f"types.{name}={kind}" for name, kind in self.types.items() if typed]
        settings = [f"columns={json.dumps(list(self.types))}", *types]
        return [word for setting in settings for word in ("--set", setting)]


def write_table(spark, home, name, serde, types, query, codec=None, **options):
    options |= {"hive.exec.compress.output": str(codec is not None).lower()}
    if codec:
        options["mapreduce.output.fileoutputformat.compress.codec"] = codec
    for key, value in options.items():
        spark.conf.set(key, value)
    columns = ", ".join(f"`{column}` {kind}" for column, kind in types.items())
    spark.sql(
        f"CREATE TABLE {name} ({columns}) ROW FORMAT SERDE "
        f"'org.apache.hadoop.hive.serde2.columnar.{SERDES[serde]}' STORED AS RCFILE"
    )
    spark.sql(f"INSERT INTO {name} {query}")
    for key in options:
        spark.conf.unset(key)
    spark.table(name).write.parquet(str(home / name))
    (part,) = (home / "warehouse" / name).glob("part-*")
    return Table(part.rename(home / f"{name}.rc"), types, pq.read_table(home / name))


def write_tables(spark, home):
    def column(kind, *values):
        cases = " ".join(f"WHEN {row} THEN CAST({value} AS {kind})" for row, value in enumerate(values))
        return f"CASE id {cases} END"

    def orders(rows):
        return f"SELECT {ORDER_VALUES} FROM range(0, {rows}, 1, 1)"

    every_type = f"SELECT {', '.join(column(*entry) for entry in TYPES.values())} FROM range(0, 6, 1, 1)"
    kinds = {name: entry[0] for name, entry in TYPES.items()}
    small_records = {"hive.io.rcfile.record.interval": "16"}
    for serde in SERDES:
        plans = {
            "types": (kinds, every_type, None, {}),
            # A column of such a record takes several of Hadoop's blocks.
            "large": (ORDERS, orders(200_000), CODECS["snappy"], {}),
            "old": (ORDERS, orders(40), CODECS["zlib"], {"hive.exec.rcfile.use.explicit.header": "false"}),
            **{name: (ORDERS, orders(40), codec, small_records) for name, codec in CODECS.items()},
        }
        for name, (types, query, codec, options) in plans.items():
            yield write_table(spark, home, f"{serde}_{name}", serde, types, query, codec, **options)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    home = tmp_path_factory.mktemp("spark")
    settings = sparks.settings(home) | {
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    }
    with sparks.session("local[1]", settings) as spark:
        return {table.path.stem: table for table in write_tables(spark, home)}


def assert_twin_holds(table, folder, *flags):
    run(TWINFS, "convert", table.path, "-o", folder / "twin.parquet", *flags)
    twin = pq.read_table(folder / "twin.parquet")
    assert twin.column_names == table.rows.column_names
    # Spark's timestamps have a zone, and its `int` has 32 bits. A cast that would lose anything fails.
    for name, found, expected in zip(twin.column_names, twin.columns, table.rows.columns, strict=True):
        assert found.to_pylist() == expected.cast(found.type).to_pylist(), name
    return {field.name: str(field.type) for field in twin.schema}


@pytest.mark.parametrize("serde", SERDES)
def test_every_type(tables, tmp_path, serde):
    table = tables[f"{serde}_types"]
    types = assert_twin_holds(table, tmp_path, *table.flags())
    flat = "bool int8 int16 int64 int64 float double string string string binary date32[day] timestamp[us]"
    assert list(types.values())[:15] == [*flat.split(), "decimal128(9, 2)", "decimal128(38, 10)"]


@pytest.mark.parametrize("serde", SERDES)
@pytest.mark.parametrize("name", [*CODECS, "old", "large"])
def test_codecs_and_headers(tables, tmp_path, name, serde):
    table = tables[f"{serde}_{name}"]
    if name == "bzip2":
        # Hive's reader fails on what its writer makes with this codec, and Spark then gives no rows.
        table = replace(table, rows=tables[f"{serde}_none"].rows)
    assert table.path.read_bytes()[:3] == (b"SEQ" if name == "old" else b"RCF")
    assert_twin_holds(table, tmp_path, *table.flags(), "--set", "row_group_size=1MiB")


def test_text_is_typed_by_its_rows(tables, tmp_path):
    table = tables["text_large"]
    types = assert_twin_holds(table, tmp_path, *table.flags(typed=False))
    assert list(types.values()) == ["int64", "string", "double", "date32[day]", "string"]


def test_binary_columns_need_their_types(tables):
    table = tables["binary_none"]
    done = attempt(TWINFS, "convert", table.path, "-o", "-", *table.flags(typed=False))
    assert done.returncode != 0
    assert not done.stdout
    assert "types = { id = " in done.stderr

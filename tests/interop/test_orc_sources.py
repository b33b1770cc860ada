"""Both twins of an ORC file hold its rows, and the Parquet twin its types and nesting."""

import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import cells
import samples
from harness import corpus


def assert_parquet_holds(path, schema, columns):
    twin = pq.read_table(path)
    assert twin.column_names == schema.names
    for field, kind, found, expected in zip(
        schema, twin.schema.types, cells.values(twin), columns, strict=True
    ):
        if pa.types.is_union(field.type):
            # A union is a struct in which at most one field has a value.
            assert [part.type for part in kind] == [part.type for part in field.type]
            found = [next((value for _, value in parts or [] if value is not None), None) for parts in found]
        elif pa.types.is_timestamp(field.type):
            assert kind in [pa.timestamp(unit, field.type.tz) for unit in ("us", "ns")]
        else:
            assert kind == field.type
        cells.assert_same(field.name, found, expected)


TWINS = {"csv": cells.assert_csv_holds, "parquet": assert_parquet_holds}


@pytest.mark.parametrize("extension", TWINS)
@pytest.mark.parametrize("source", corpus("orc", "*.orc"))
def test_public_file(mount, source, extension):
    schema = orc.ORCFile(source).schema
    with gzip.open(f"{source}.jsn.gz.expected") as dump:
        rows = [json.loads(line, parse_int=str, parse_float=str) for line in dump]
    columns = [[cells.from_orc_dump(row[field.name], field.type) for row in rows] for field in schema]
    TWINS[extension](mount(source.parent) / f"{source.stem}.{extension}", schema, columns)


@pytest.mark.parametrize("extension", TWINS)
@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "zstd"])
def test_stripes_nesting_and_nanoseconds(mount, tmp_path, codec, extension):
    kinds = [pa.bool_(), pa.int8(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string()]
    kinds += [pa.binary(), pa.date32(), pa.decimal128(30, 4), pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    point = pa.struct([("x", pa.int16()), ("tags", pa.list_(pa.string()))])
    kinds += [point, pa.list_(pa.list_(pa.int32())), pa.map_(pa.string(), point)]
    table = samples.any_table({f"c{at}": kind for at, kind in enumerate(kinds)}, 3000)
    # A compressed stripe ends only once a block is full.
    table = table.append_column("filler", [[random.Random(n).randbytes(200) for n in range(3000)]])
    orc.write_table(
        table,
        tmp_path / "t.orc",
        compression=codec,
        stripe_size=1024,
        batch_size=500,
        compression_block_size=65536,
    )
    source = orc.ORCFile(tmp_path / "t.orc")
    assert source.nstripes > 2
    TWINS[extension](mount(tmp_path) / f"t.{extension}", source.schema, cells.values(source.read()))


@pytest.mark.parametrize("extension", TWINS)
@pytest.mark.parametrize("version", ["0.11", "0.12"])
@pytest.mark.parametrize("step", [1, 100, 1000, 10**6, 5 * 10**8])
def test_fractions_of_a_second_around_1970(mount, tmp_path, step, version, extension):
    rng = random.Random(step)
    nanos = [step * n for n in range(-600, 600)] + [-step] * 9
    nanos += [1] * 9 + [rng.choice([None, step * rng.randrange(-(10**9), 10**9)]) for _ in range(40_000)]
    nanos += [step * (-1 if n % 100 == 7 else rng.randrange(50)) for n in range(2000)]
    kind = pa.timestamp("ns")
    lists = pa.array(
        [None if at % 7 == 0 else nanos[at : at + at % 3] for at in range(len(nanos))], pa.list_(kind)
    )
    table = pa.table({"many": lists, "one": pa.array(nanos, kind)})
    orc.write_table(table, tmp_path / "t.orc", file_version=version, compression="zlib")
    TWINS[extension](mount(tmp_path) / f"t.{extension}", table.schema, cells.values(table))

"""Readers old and new find every value of a CSV source in its Parquet twin."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import samples
from harness import BIN, PROGRAMS, ROOT, SMALL_ROW_GROUPS, run, write

CODECS = {"snappy": "SNAPPY", "zstd": "ZSTD", "none": "UNCOMPRESSED"}
PYTHONS = {"current": BIN / "python", "old": ROOT / "target/interop/old/bin/python"}
READERS = [(age, name) for age in PYTHONS for name in ("pyarrow.parquet", "duckdb", "polars")]
READERS += [("current", "pandas"), ("current", "chdb")]


@pytest.fixture(scope="module")
def table():
    return samples.every_csv_type()


@pytest.fixture(scope="module", params=CODECS)
def twin(request, module_mount, tmp_path_factory, table):
    source = write(tmp_path_factory.mktemp("source") / "all.csv", samples.csv_text(table))
    flags = ("--set", f"compression={request.param}", "--set", "bloom_filter=code", *SMALL_ROW_GROUPS)
    twin = module_mount(source.parent, *flags) / "all.parquet"
    assert pq.read_metadata(twin).row_group(0).column(0).compression == CODECS[request.param]
    return twin


@pytest.mark.parametrize(("age", "reader"), READERS)
def test_every_value_arrives(twin, table, tmp_path, age, reader):
    run(PYTHONS[age], PROGRAMS / "read_parquet.py", reader, twin, tmp_path / "found.arrow")
    found = pa.ipc.open_file(tmp_path / "found.arrow").read_all().sort_by("id")
    assert found.column_names == table.column_names
    for field, column in zip(table.schema, found.columns, strict=True):
        # Readers differ in how they lay out text and name time zones, but not in the kind of a column.
        assert column.type.id == field.type.id or (field.type, column.type) == (
            pa.string(),
            pa.large_string(),
        )
        assert column.cast(field.type).equals(table[field.name]), field.name


def test_every_column_chunk_has_true_statistics(twin, table):
    file = pq.ParquetFile(twin)
    assert file.schema_arrow.types == table.schema.types
    assert file.num_row_groups > 2
    for group in range(file.num_row_groups):
        for at, column in enumerate(file.read_row_group(group).columns):
            statistics = file.metadata.row_group(group).column(at).statistics
            assert statistics.null_count == column.null_count
            if column.null_count < len(column):
                assert {"min": statistics.min, "max": statistics.max} == pc.min_max(column).as_py()


def test_a_count_of_nulls_never_stands_without_bounds_beside_values(mount, tmp_path):
    write(tmp_path / "t.csv", "with_null,without\n1.5,1.5\nNaN,NaN\n,2\n7.5,7.5\n")
    group = pq.read_metadata(mount(tmp_path) / "t.parquet").row_group(0)
    assert group.column(0).statistics is None
    assert group.column(1).statistics.null_count == 0
    assert not group.column(1).statistics.has_min_max

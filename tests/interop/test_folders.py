"""A partitioned folder of CSV files is one typed table, with every row once."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import samples

READERS = {
    "duckdb": lambda folder: duckdb.read_parquet(
        f"{folder}/**/*.parquet", hive_partitioning=True
    ).to_arrow_table(),
    "polars": lambda folder: pl.scan_parquet(folder, hive_partitioning=True).collect().to_arrow(),
    "pandas": lambda folder: pa.table(pd.read_parquet(folder, dtype_backend="pyarrow")),
}


@pytest.mark.parametrize("reader", READERS)
def test_one_typed_table(mount, tmp_path, reader):
    expected = samples.partitioned_sales(tmp_path)
    table = READERS[reader](mount(tmp_path, "--only", "parquet").point)
    table = table.select(["id", "amount", "zip", "sold", "year", "region"])
    assert table.schema.types[:2] == [pa.int64(), pa.float64()]
    assert sorted(tuple(row.values()) for row in table.to_pylist()) == expected

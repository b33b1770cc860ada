"""`read_parquet.py READER PARQUET OUT` saves what a reader finds as an Arrow file. It runs in either environment."""

import sys
from importlib import import_module

import pyarrow as pa

name, path, out = sys.argv[1:]
READERS = {
    "pyarrow.parquet": lambda module: module.read_table(path),
    "duckdb": lambda module: module.read_parquet(path).to_arrow_table(),
    "polars": lambda module: module.read_parquet(path).to_arrow(),
    "pandas": lambda module: pa.table(module.read_parquet(path, dtype_backend="pyarrow")),
    "chdb": lambda module: module.query(f"SELECT * FROM file('{path}', Parquet)", "ArrowTable"),
}
table = READERS[name](import_module(name))
with pa.ipc.new_file(out, table.schema) as writer:
    writer.write_table(table)

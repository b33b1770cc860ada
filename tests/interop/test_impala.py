"""Impala is not run. The footer of a twin is held against what Impala 3 is documented to read."""

import re

import pyarrow.parquet as pq

import samples
from harness import SMALL_ROW_GROUPS, ddl

PHYSICAL = {
    "BIGINT": "INT64",
    "TIMESTAMP": "INT96",
    "STRING": "BYTE_ARRAY",
    "BOOLEAN": "BOOLEAN",
    "DOUBLE": "DOUBLE",
    "DATE": "INT32",
    "DECIMAL(38,2)": "FIXED_LEN_BYTE_ARRAY",
}


def test_the_footer_keeps_to_impalas_limits(mount, tmp_path):
    samples.bike_trips(tmp_path / "trips" / "year=2013" / "export.csv", range(9000))
    folder = mount(tmp_path, "--only", "parquet", "--set", "profile=hive", *SMALL_ROW_GROUPS) / "trips"
    footer, statements = pq.read_metadata(folder / "year=2013" / "export.parquet"), ddl(folder, "impala")
    assert statements.endswith("ALTER TABLE `trips` RECOVER PARTITIONS;\n")
    # Impala matches columns by position.
    declared = re.findall(r"^  `([a-z0-9_]+)` (\S+?),?$", statements, re.MULTILINE)
    assert [(name, PHYSICAL[kind]) for name, kind in declared] == [
        (c.name, c.physical_type) for c in footer.schema
    ]
    assert footer.format_version == "1.0"
    assert footer.num_row_groups > 1
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            assert set(chunk.encodings) <= {"PLAIN", "PLAIN_DICTIONARY", "RLE", "BIT_PACKED"}
            assert chunk.compression == "SNAPPY"

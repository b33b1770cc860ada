"""The twins of a JSON source hold what other readers find in the source itself."""

import datetime
import json
import random

import duckdb
import polars as pl
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from harness import SMALL_ROW_GROUPS, TWINFS, attempt, run, write

ROWS = 6000


def events():
    """Nested rows with missing keys, in which the last rows change a type and add a key."""
    chance = random.Random(1)

    def some(**members):
        kept = [(key, value) for key, value in members.items() if chance.random() < 0.9]
        return {key: value if chance.random() < 0.9 else None for key, value in kept}

    def text():
        return "".join(chance.choices('ab "\\\n\t{},é😀', k=chance.randrange(12)))

    def several(make):
        return [make() for _ in range(chance.randrange(4))]

    rows = [
        {"id": row}
        | some(
            big=chance.randrange(-(2**63), 2**63),
            ratio=chance.uniform(-1, 1) * 10 ** chance.randrange(-20, 20),
            amount=row if row < ROWS - 10 else row / 4,
            flag=chance.random() < 0.5,
            note=text(),
            user=some(name=text(), home=some(lat=chance.random(), tags=several(text))),
            items=several(lambda: some(sku=text(), sizes=several(lambda: several(chance.random)))),
        )
        for row in range(ROWS)
    ]
    rows[-1]["late"] = "last"
    return rows


SPELLINGS = {
    "lines.jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    "lines.json": lambda rows: "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    "array.json": lambda rows: json.dumps(rows, separators=(",", ":")),
    "pretty.json": lambda rows: json.dumps(rows, indent=2),
}


def converted(source, *flags):
    twin = source.with_name("twin.parquet")
    run(TWINFS, "convert", source, "-o", twin, *flags)
    return twin


def by_duckdb(query):
    return duckdb.sql(query).to_arrow_table().to_pylist()


@pytest.mark.parametrize("name", SPELLINGS)
def test_duckdb_finds_the_same_cells(tmp_path, name):
    source = write(tmp_path / name, SPELLINGS[name](events()))
    twin = converted(source, *SMALL_ROW_GROUPS)
    assert pq.ParquetFile(twin).num_row_groups > 3
    expected = by_duckdb(f"from read_json('{source}', sample_size = -1)")
    assert len(expected) == ROWS
    assert by_duckdb(f"from '{twin}'") == expected


def test_pyarrow_and_polars_find_the_same_cells(tmp_path):
    source = write(tmp_path / "events.ndjson", SPELLINGS["lines.jsonl"](events()))
    twin = converted(source, *SMALL_ROW_GROUPS)
    whole = pyarrow.json.ReadOptions(block_size=1 << 26)
    expected = pyarrow.json.read_json(source, read_options=whole)
    assert pq.read_table(twin).schema == expected.schema
    assert pq.read_table(twin).to_pylist() == expected.to_pylist()
    assert pl.read_parquet(twin).to_dicts() == pl.read_ndjson(source, infer_schema_length=None).to_dicts()


def test_values_that_other_readers_round_or_refuse(tmp_path):
    lines = [
        '{"hash":18446744073709551615,"rate":0.12345678901234567890123,"any":1,"day":"2024-01-31","none":{}}',
        '{"hash":0,"rate":2,"any":{"a": ["b"]},"day":null,"none":{}}',
    ]
    twin = converted(write(tmp_path / "exact.jsonl", "\n".join(lines)))
    table = duckdb.sql(f"from '{twin}'")
    assert list(map(str, table.types)) == ["UBIGINT", "DECIMAL(38,23)", "VARCHAR", "DATE", "VARCHAR"]
    first, second = table.fetchall()
    assert (first[0], str(first[1])) == (2**64 - 1, "0.12345678901234567890123")
    assert first[2:] == ("1", datetime.date(2024, 1, 31), "{}")
    assert second == (0, 2, '{"a":["b"]}', None, "{}")


def test_rows_that_would_be_nearly_all_padding_are_refused(tmp_path):
    source = write(tmp_path / "sparse.jsonl", "".join(f'{{"k{row % 1000}":1}}\n' for row in range(140_000)))
    outcome = attempt(TWINFS, "convert", source, "-o", tmp_path / "twin.parquet")
    assert outcome.returncode != 0
    assert "the number of nulls that stand for missing keys is past the limit" in outcome.stderr

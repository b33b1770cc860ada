"""Independent readers find a source's cells in its JSON Lines and TSV twins."""

import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from pyarrow import orc, types

import cells
import samples
from harness import TWINFS, corpus, run
from test_databases import psql  # noqa: F401
from test_parquet_sources import FLAT, MISREAD_BY_PYARROW, NESTED, SMALL_PAGES

ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
# awk prints each row as its cells, with the unit separator after each.
SPLIT = r'{ for (i = 1; i <= NF || i == 1; i++) printf "%s\037\037", $i; printf "\n" }'


def lines_of(text: str) -> list[str]:
    """Unlike `splitlines`, it ends a line at a line feed alone."""
    assert text == "" or text.endswith("\n")
    return text.split("\n")[:-1]


def refuse(constant: str):
    raise AssertionError(f"{constant} is not JSON")


def assert_columns(schema: pa.Schema, rows: list[list], columns: list[list], read) -> None:
    assert all(len(row) == len(schema) for row in rows)
    for at, (field, expected) in enumerate(zip(schema, columns, strict=True)):
        found, kind = [row[at] for row in rows], field.type
        if types.is_union(kind):
            expected, kind = [None if value is None else str(value) for value in expected], pa.string()
        cells.assert_same(field.name, [read(value, kind) for value in found], expected)


def json_type(kind: pa.DataType) -> pa.DataType | None:
    """The type to read a value as from JSON, or None if its keys or its kind can change from row to row."""
    if types.is_map(kind) or types.is_union(kind):
        return None
    if types.is_struct(kind):
        parts = [(field.name, json_type(field.type)) for field in kind]
        return None if any(part is None for _, part in parts) else pa.struct(parts)
    if types.is_list(kind):
        item = json_type(kind.value_type)
        return None if item is None else pa.list_(item)
    if types.is_floating(kind) or types.is_decimal(kind):
        return pa.float64()
    return kind if types.is_integer(kind) or types.is_boolean(kind) else pa.string()


def by_pyarrow(twin: Path, schema: pa.Schema) -> list[dict]:
    parse = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    whole = pyarrow.json.ReadOptions(block_size=twin.stat().st_size + 1)
    return pyarrow.json.read_json(twin, whole, parse).to_pylist()


def by_polars(twin: Path, schema: pa.Schema) -> list[dict]:
    return pl.read_ndjson(twin, schema=pl.DataFrame(schema.empty_table()).schema).to_dicts()


def by_duckdb(twin: Path, schema: pa.Schema) -> list[dict]:
    empty = duckdb.from_arrow(schema.empty_table())
    columns = dict(zip(schema.names, map(str, empty.types), strict=True))
    found = duckdb.read_json(str(twin), columns=columns, format="newline_delimited")
    return [dict(zip(schema.names, row, strict=True)) for row in found.fetchall()]


def assert_jsonl_holds(twin: Path, schema: pa.Schema, columns: list[list]) -> None:
    lines = lines_of(twin.read_bytes().decode())
    exact = {"parse_int": str, "parse_float": str, "parse_constant": refuse, "object_pairs_hook": list}
    rows = [json.loads(line, **exact) for line in lines]
    assert all([key for key, _ in row] == schema.names for row in rows)
    assert_columns(schema, [[value for _, value in row] for row in rows], columns, cells.from_text)

    # The lines are now known to be right, and each reader has to find the same in them. jq has only doubles.
    found = [json.loads(line, parse_int=float) for line in lines_of(run("jq", "-c", ".", twin))]
    cells.assert_same("jq", found, [json.loads(line, parse_int=float) for line in lines])

    rows = [json.loads(line, parse_int=int_or_float) for line in lines]
    typed = [(field.name, json_type(field.type)) for field in schema]
    typed = pa.schema([(name, kind) for name, kind in typed if kind is not None and fit(rows, name, kind)])
    if rows and typed:
        expected = [{field.name: as_type(row[field.name], field.type) for field in typed} for row in rows]
        for reader in (by_pyarrow, by_polars, by_duckdb):
            cells.assert_same(reader.__name__, reader(twin, typed), expected)


def int_or_float(text: str) -> int | float:
    return int(text) if -(2**63) <= int(text) < 2**64 else float(text)


def as_type(value, kind: pa.DataType):
    if value is None:
        return None
    if types.is_struct(kind):
        return {field.name: as_type(value[field.name], field.type) for field in kind}
    if types.is_list(kind):
        return [as_type(item, kind.value_type) for item in value]
    if types.is_floating(kind):
        if isinstance(value, str):
            raise ArithmeticError(value)
        return float(value)
    return value


def fit(rows: list[dict], name: str, kind: pa.DataType) -> bool:
    """Whether a column is free of NaN and the infinities, which are strings among its numbers."""
    try:
        for row in rows:
            as_type(row[name], kind)
    except ArithmeticError:
        return False
    return True


def unescaped(cell: str) -> str | None:
    return None if cell == "\\N" else re.sub(r"\\(.?)", lambda escape: ESCAPES[escape[1]], cell)


def assert_tsv_holds(twin: Path, schema: pa.Schema, columns: list[list]) -> None:
    lines = lines_of(run("gawk", "-b", "-F\t", SPLIT, twin))
    header, *rows = [[unescaped(cell) for cell in line.split("\037\037")[:-1]] for line in lines]
    assert header == schema.names
    assert_columns(schema, rows, columns, cells.from_cell)


TWINS = {"jsonl": assert_jsonl_holds, "tsv": assert_tsv_holds}


def converted(source: Path, folder: Path, extension: str, *flags: str) -> Path:
    twin = folder / f"twin.{extension}"
    run(TWINFS, "convert", source, "-o", twin, *flags)
    return twin


@pytest.mark.parametrize("extension", TWINS)
@pytest.mark.parametrize("dictionary", [True, False])
@pytest.mark.parametrize("kinds", [FLAT, NESTED], ids=["flat", "nested"])
def test_every_type(mount, tmp_path, kinds, dictionary, extension):
    table = samples.any_table({f"c{at}\t{kind}": kind for at, kind in enumerate(kinds)}, 400)
    pq.write_table(table, tmp_path / "t.parquet", use_dictionary=dictionary, **SMALL_PAGES)
    table = pq.read_table(tmp_path / "t.parquet")
    TWINS[extension](mount(tmp_path) / f"t.{extension}", table.schema, cells.values(table))


@pytest.mark.parametrize("extension", TWINS)
@pytest.mark.parametrize("source", corpus("parquet", "*.parquet") + corpus("old-writers", "*.parquet"))
def test_public_parquet_file(tmp_path, source, extension):
    table = pq.read_table(source, coerce_int96_timestamp_unit="us")
    columns = cells.values(table)
    for (column, row), value in MISREAD_BY_PYARROW.get(source.name, {}).items():
        columns[column][row] = value
    TWINS[extension](converted(source, tmp_path, extension), table.schema, columns)


@pytest.mark.parametrize("extension", TWINS)
@pytest.mark.parametrize("source", corpus("orc", "*.orc"))
def test_public_orc_file(tmp_path, source, extension):
    schema = orc.ORCFile(source).schema
    with gzip.open(f"{source}.jsn.gz.expected") as dump:
        rows = [json.loads(line, parse_int=str, parse_float=str) for line in dump]
    columns = [[cells.from_orc_dump(row[field.name], field.type) for row in rows] for field in schema]
    TWINS[extension](converted(source, tmp_path, extension), schema, columns)


@pytest.mark.parametrize("null", ["\\N", "NULL", "é"])
def test_postgresql_loads_the_tsv_twin(request, tmp_path, null):
    texts = [None, *samples.AWKWARD_TEXTS, "\\.", "\\N", "NULL", "é", "tab\tcr\rfeed\f", "end\\"]
    rows = [{"words": words, "tags": [words]} for words in texts]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    flags = ("--set", f"csv_null={null}", "--set", "csv_header=false")
    script = (
        "CREATE TEMP TABLE t (words text, tags json);\n"
        f"\\copy t FROM '{converted(tmp_path / 't.parquet', tmp_path, 'tsv', *flags)}' (NULL '{null}')\n"
        "SELECT json_agg(t) FROM t;\n"
    )
    assert json.loads(run(*request.getfixturevalue("psql"), input=script)) == rows


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe"])
def test_instants_show_in_the_zone_as_python_shows_them(tmp_path, zone):
    moments = [datetime.fromtimestamp(at, UTC) for at in range(-3 * 10**9, 2 * 10**9, 4_999_999)]
    pq.write_table(pa.table({"at": moments, "all": [[at] for at in moments]}), tmp_path / "t.parquet")
    twin = converted(tmp_path / "t.parquet", tmp_path, "jsonl", "--set", f"timezone={zone}")
    shown = [at.astimezone(ZoneInfo(zone)).isoformat(" ") for at in moments]
    assert [json.loads(line) for line in lines_of(twin.read_text())] == [
        {"at": at, "all": [at]} for at in shown
    ]

"""Brings values from Arrow, from a CSV twin and from ORC's JSON dumps to one form, so they can be compared."""

import json
import re
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import types

NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
FIELD = re.compile(r'(?:"([^"]*(?:""[^"]*)*)"|([^",\r\n]*))(,|\r?\n)')
TIME = re.compile(r"(\d\d):(\d\d):(\d\d)(?:\.(\d{1,9}))?")


def read_csv(path: Path) -> list[list[str | None]]:
    """Strict RFC 4180. Unlike the `csv` module, it tells a bare empty cell (None) from `""`."""
    text, at = path.read_bytes().decode(), 0
    rows: list[list[str | None]] = [[]]
    while at < len(text):
        field = FIELD.match(text, at)
        assert field, f"not RFC 4180: {text[at : at + 80]!r}"
        quoted, bare, end = field.groups()
        rows[-1].append((bare or None) if quoted is None else quoted.replace('""', '"'))
        if end != ",":
            rows.append([])
        at = field.end()
    return rows[:-1]


def is_binary(kind) -> bool:
    return types.is_binary(kind) or types.is_fixed_size_binary(kind)


def from_arrow(scalar):
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if types.is_union(kind):
        return from_arrow(scalar.value)
    if types.is_struct(kind):
        return [(name, from_arrow(value)) for name, value in scalar.items()]
    if types.is_map(kind):
        return [(from_arrow(entry[0]), from_arrow(entry[1])) for entry in scalar.values]
    if types.is_list(kind):
        return [from_arrow(item) for item in scalar.values]
    if types.is_timestamp(kind) or types.is_time(kind):
        return scalar.value * NANOS[kind.unit]
    if types.is_date(kind):
        return scalar.value
    return repr(float(scalar.as_py())) if types.is_floating(kind) else scalar.as_py()


def days(text: str) -> int:
    return int(np.datetime64(text.lstrip("+"), "D").astype("int64"))


def nanos(text: str) -> int:
    time = TIME.fullmatch(text)
    assert time, f"not a time: {text!r}"
    hours, minutes, seconds, fraction = time.groups("")
    return (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * 10**9 + int(fraction.ljust(9, "0"))


def from_text(value, kind):
    """`value` is a cell, or a part of one in JSON, with numbers as text and objects as lists of pairs."""
    if value is None:
        return None
    if types.is_struct(kind):
        return [(name, from_text(part, kind.field(name).type)) for name, part in value]
    if types.is_map(kind):
        return [(from_text(key, kind.key_type), from_text(part, kind.item_type)) for key, part in value]
    if types.is_list(kind):
        return [from_text(item, kind.value_type) for item in value]
    if types.is_boolean(kind):
        return value if isinstance(value, bool) else {"true": True, "false": False}[value]
    if types.is_integer(kind):
        return int(value)
    if types.is_floating(kind):
        return repr(float(np.dtype(f"float{kind.bit_width}").type(value)))
    if types.is_decimal(kind):
        assert len(value.partition(".")[2]) == kind.scale, f"{value} is not at the scale of {kind}"
        return Decimal(value)
    if types.is_date(kind):
        return days(value)
    if types.is_time(kind):
        return nanos(value)
    if types.is_timestamp(kind):
        assert value.endswith("+00:00") == bool(kind.tz), f"{value} is no {kind}"
        day, time = value.removesuffix("+00:00").split(" ")
        return days(day) * 86400 * 10**9 + nanos(time)
    if kind == pa.uuid():
        return uuid.UUID(value)
    return bytes.fromhex(value) if is_binary(kind) else value


def from_cell(cell: str | None, kind):
    if cell is not None and types.is_nested(kind):
        cell = json.loads(cell, parse_int=str, parse_float=str, object_pairs_hook=list)
    return from_text(cell, kind)


def from_orc_dump(value, kind):
    """`value` is a part of a line of ORC's expected JSON, with numbers as text."""
    if value is None:
        return None
    if types.is_union(kind):
        return from_orc_dump(value["value"], kind.field(int(value["tag"])).type)
    if types.is_struct(kind):
        return [(field.name, from_orc_dump(value[field.name], field.type)) for field in kind]
    if types.is_map(kind):
        return [
            (from_orc_dump(e["key"], kind.key_type), from_orc_dump(e["value"], kind.item_type)) for e in value
        ]
    if types.is_list(kind):
        return [from_orc_dump(item, kind.value_type) for item in value]
    return bytes(map(int, value)) if is_binary(kind) else from_text(value, kind)


def values(table: pa.Table) -> list[list]:
    return [[from_arrow(scalar) for scalar in column] for column in table.columns]


def assert_same(name: str, found: list, expected: list) -> None:
    assert len(found) == len(expected), name
    for row, (one, other) in enumerate(zip(found, expected, strict=True)):
        assert one == other, f"column {name}, row {row}"


def assert_csv_holds(path: Path, schema: pa.Schema, columns: list[list]) -> None:
    header, *rows = read_csv(path)
    assert header == schema.names
    assert all(len(row) == len(header) for row in rows)
    for at, (field, expected) in enumerate(zip(schema, columns, strict=True)):
        texts, kind = [row[at] for row in rows], field.type
        if len(header) == 1:
            # A null that is alone on its line is written as `""`.
            texts = [text or None for text in texts]
            expected = [None if value in ("", b"") else value for value in expected]
        if types.is_union(kind):
            expected, kind = [None if value is None else str(value) for value in expected], pa.string()
        assert_same(field.name, [from_cell(text, kind) for text in texts], expected)

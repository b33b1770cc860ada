"""Seeded tables, each with the values that a reader should find."""

import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from harness import write

AWKWARD_TEXTS = ["", "a,b", 'say "hi"', "two\nlines", " padded ", "NA", "Zürich", "東京", "🚲", "back\\slash"]


def csv_text(table: pa.Table) -> str:
    def cell(value) -> str:
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        return "" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)

    rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    return "".join(",".join(map(cell, row)) + "\n" for row in rows)


def every_csv_type(rows: int = 8000) -> pa.Table:
    """A column of each type that a CSV source can have, with nulls."""
    rng = random.Random(1)

    def column(kind, make):
        return pa.array([None if rng.random() < 0.1 else make() for _ in range(rows)], kind)

    def moment():
        return datetime(1960, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randrange(3 * 10**15))

    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            "flag": column(pa.bool_(), lambda: rng.random() < 0.5),
            "wide": column(pa.int64(), lambda: rng.randrange(-(2**63), 2**63)),
            "few": column(pa.int64(), lambda: rng.randrange(-3, 4)),
            "ratio": column(pa.float64(), lambda: rng.uniform(-1e6, 1e6)),
            "money": column(
                pa.decimal128(38, 2), lambda: Decimal(rng.randrange(-(10**22), 10**22)).scaleb(-2)
            ),
            "day": column(pa.date32(), lambda: moment().date()),
            "clock": column(pa.timestamp("us"), lambda: moment().replace(tzinfo=None)),
            "instant": column(pa.timestamp("us", "UTC"), moment),
            "words": column(pa.string(), lambda: rng.choice(AWKWARD_TEXTS)),
            "code": column(pa.string(), lambda: f"{rng.randrange(10**6):07}"),
            "late": pa.array([None] * (rows - 5) + [1, 2, 3, 4, 5], pa.int64()),
            "nothing": pa.nulls(rows, pa.string()),
        }
    )


def any_value(kind: pa.DataType, rng: random.Random, nullable: bool = True):
    """A value of any Arrow type, often an extreme one."""
    types = pa.types
    if types.is_null(kind) or (nullable and rng.random() < 0.15):
        return None
    if types.is_struct(kind):
        return {field.name: any_value(field.type, rng, field.nullable) for field in kind}
    if types.is_map(kind):
        keys = dict.fromkeys(any_value(kind.key_type, rng, False) for _ in range(rng.randrange(4)))
        return [(key, any_value(kind.item_type, rng)) for key in keys]
    if types.is_list(kind):
        return [any_value(kind.value_type, rng, kind.value_field.nullable) for _ in range(rng.randrange(4))]
    if types.is_boolean(kind):
        return rng.random() < 0.5
    if types.is_integer(kind):
        low = -(2 ** (kind.bit_width - 1)) if types.is_signed_integer(kind) else 0
        high = low + 2**kind.bit_width - 1
        return rng.choice([low, high, 0, rng.randint(low, high), rng.randrange(100)])
    if types.is_floating(kind):
        largest = {16: 4, 32: 37, 64: 300}[kind.bit_width]
        far = rng.uniform(-1, 1) * 10.0 ** rng.randint(-largest, largest)
        return rng.choice(
            [far, far, rng.uniform(-9, 9), 1.0, -0.0, float(rng.choice(["nan", "inf", "-inf"]))]
        )
    if types.is_decimal(kind):
        limit = 10 ** rng.randint(1, kind.precision) - 1
        return Decimal(f"{rng.choice([limit, -limit, rng.randint(-limit, limit)])}e-{kind.scale}")
    if types.is_date(kind):
        return rng.choice([date.min, date.max, date.fromordinal(rng.randint(1, date.max.toordinal()))])
    if types.is_time(kind) or types.is_timestamp(kind):
        second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]
        seconds = (-9 * 10**9, 9 * 10**9) if kind.unit == "ns" else (-62135596800, 253402300799)
        low, high = (0, 86399) if types.is_time(kind) else seconds
        whole = rng.choice([low, high, rng.randint(low, high), rng.randint(low, high)])
        return whole * second + rng.choice([0, rng.randrange(second)])
    if kind == pa.uuid():
        return uuid.UUID(int=rng.getrandbits(128)).bytes
    if types.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    if types.is_binary(kind):
        return rng.randbytes(rng.randrange(6))
    return rng.choice([*AWKWARD_TEXTS, "tab\tcr\rbell\a", f"item {rng.randrange(10**4)}"])


def any_table(kinds: dict[str, pa.DataType], rows: int) -> pa.Table:
    rng = random.Random(2)
    return pa.table(
        {name: pa.array([any_value(kind, rng) for _ in range(rows)], kind) for name, kind in kinds.items()}
    )


def partitioned_sales(folder: Path) -> list[tuple]:
    """Files that would each get other types alone. Returns (id, amount, zip, sold, year, region) rows."""
    rows = []
    for at, (year, region) in enumerate([(2023, "east"), (2023, "west"), (2024, "east"), (2024, "west")]):
        for part in range(2):
            lines = ["id,amount,zip,sold"]
            for number in range(len(rows), len(rows) + 250):
                amount = number + 0.6 if at == 3 else number
                code = f"{number:05}" if at == 2 else str(90000 + number)
                sold = None if at == 0 else date(year, 1, 1) + timedelta(days=number % 365)
                lines.append(f"{number},{amount},{code},{sold or ''}")
                rows.append((number, float(amount), code, sold, year, region))
            write(folder / f"year={year}" / f"region={region}" / f"part-{part}.csv", "\n".join(lines) + "\n")
    write(folder / "README.txt", "Not a table.\n")
    return rows


def bike_trips(path: Path, ids: range) -> list[tuple]:
    """A bike-share export as a spreadsheet saves it. Returns its rows, with times as ISO text."""
    lines = ["Trip ID,Duration,Start Date,Start Station,Bike #,Member?,Fare ($),Billed On,Balance,Zip Code"]
    rows = []
    for trip in ids:
        start = datetime(2013, 8, 29, 14, 13, tzinfo=UTC) + timedelta(minutes=97 * trip)
        station = ["Market at 4th", "Mill Road, North Gate", "Café Corner"][trip % 3]
        code = None if trip % 11 == 5 else f"{trip * 37 % 99999:05}"
        fare, balance, is_member = trip % 40 / 4, Decimal("90071992547409.93") - trip, trip % 4 > 0
        lines.append(
            f"{trip},{60 + trip % 900},{start.month}/{start.day}/{start.year} {start.hour}:{start:%M},"
            f'"{station}",{trip % 700},{str(is_member).upper()},{fare},{start:%F},{balance},{code or ""}'
        )
        shown = f"{start:%F %T}"
        rows.append(
            (trip, 60 + trip % 900, shown, station, trip % 700, is_member, fare, start.date(), balance, code)
        )
    write(path, "\r\n".join(lines) + "\r\n")
    return rows

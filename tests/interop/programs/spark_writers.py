"""A Spark application: `spark_writers.py FOLDER SETTINGS` writes Parquet files that only their metadata explains.

Each `NAME` in FOLDER gets a `NAME.json` beside it, with the rows as Spark reads them back, in UTC.
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

folder = Path(sys.argv[1])
spark = SparkSession.builder.master("local[1]").config(map=json.loads(sys.argv[2])).getOrCreate()


def write(name: str, query: str, cells: list[str], settings: dict[str, str]) -> None:
    for key, value in settings.items():
        spark.conf.set(f"spark.sql.{key}", value)
    spark.sql(query).coalesce(1).write.parquet(str(folder / name))
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    rows = spark.read.parquet(str(folder / name)).selectExpr(*cells).collect()
    (folder / f"{name}.json").write_text(json.dumps([list(row) for row in rows]))


DAYS = ["0001-01-01", "0200-03-01", "1000-02-28", "1500-06-15", "1582-10-04", "1582-10-15", "1883-11-18"]
DAYS += ["1899-12-31", "1900-01-01", "2024-07-01"]
MOMENTS = ",".join(f"('{day} {time}')" for day in DAYS for time in ("00:00:00", "23:59:59.125"))
CALENDAR = f"""
    SELECT date(s) d, timestamp(s) t, CAST(s AS timestamp_ntz) n,
        array(date(s), NULL) l, named_struct('t', timestamp(s)) r
    FROM (SELECT s FROM VALUES {MOMENTS}, (NULL) AS v(s))
"""
for zone in ("UTC", "America/Los_Angeles", "Asia/Kolkata", "Europe/Paris", "+05:30"):
    for stored in ("INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"):
        for mode in ("LEGACY", "CORRECTED") if zone == "UTC" else ("LEGACY",):
            write(
                f"calendar-{zone.split('/')[-1].replace(':', '')}-{stored}-{mode}",
                CALENDAR,
                ["string(d)", "string(t)", "string(n)", "string(l[0])", "string(r.t)"],
                {
                    "session.timeZone": zone,
                    "parquet.outputTimestampType": stored,
                    "parquet.datetimeRebaseModeInWrite": mode,
                    "parquet.int96RebaseModeInWrite": mode,
                },
            )

DOCUMENTS = [
    '{"a": 1, "b": {"c": [1, 2, null], "d": "x"}, "z": true}',
    '{"a": "not a number", "b": {"c": [], "e": 1.5}}',
    '{"a": null, "b": 7}',
    '{"b": {"c": [{"deep": [[]]}, "é"]}, "A": -12345678901234567890123}',
    "{}",
    "null",
    '[1, {"a": 2}]',
    json.dumps("long " * 30),
    json.dumps({f"key{n}": n * 1000 for n in range(300)}),
    json.dumps(list(range(300))),
]
VALUES = ",".join(f"('{document}')" for document in DOCUMENTS)
VARIANTS = f"SELECT parse_json(s) v FROM VALUES {VALUES}, (NULL) AS t(s)"
NESTINGS = ["v", "named_struct('v', v)", "array(v, NULL, v)", "map('k', v)"]
for name, shape, is_annotated in [
    ("whole", "", "true"),
    ("unannotated", "", "false"),
    ("object", "a bigint, b struct<c array<bigint>, d string>", "true"),
    ("array", "array<bigint>", "true"),
    ("scalar", "string", "false"),
]:
    # Spark cannot shred a variant that is in an array or a map.
    columns = dict(zip("vr" if shape else "vrlm", NESTINGS, strict=False))
    write(
        f"variant-{name}",
        f"SELECT {', '.join(f'{value} {column}' for column, value in columns.items())} FROM ({VARIANTS})",
        [f"to_json({column}, map('ignoreNullFields', 'false'))" for column in columns],
        {
            "variant.writeShredding.enabled": str(bool(shape)).lower(),
            "variant.inferShreddingSchema": "false",
            "variant.forceShreddingSchemaForTest": shape,
            "variant.allowReadingShredded": "true",
            "parquet.variant.annotateLogicalType.enabled": is_annotated,
        },
    )

spark.sql(
    """SELECT INTERVAL '1 02:03:04' DAY TO SECOND ds, INTERVAL '1-2' YEAR TO MONTH ym,
    array(INTERVAL '-1 00:00:00.5' DAY TO SECOND) l"""
).coalesce(1).write.parquet(str(folder / "intervals"))
spark.stop()

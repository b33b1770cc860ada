"""A Spark application: `spark_folders.py FOLDER ANSWERS SETTINGS` writes tables of several parts.

Each table `FOLDER/NAME` gets an `ANSWERS/NAME.arrow`, with the rows as Spark reads them back.
"""

import json
import shutil
import sys
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

folder, answers = Path(sys.argv[1]), Path(sys.argv[2])
builder = SparkSession.builder.master("local[1]").config(map=json.loads(sys.argv[3]))
spark = builder.config("spark.sql.streaming.fileSink.log.compactInterval", "2").getOrCreate()

COLUMNS = [
    "id",
    "CAST(id / 4 AS decimal(9,2)) price",
    "IF(id % 5 = 0, NULL, concat('say \"', id, '\", twice')) words",
    "timestamp_seconds(1700000000 + id) sold_at",
    "named_struct('tags', array(id, NULL), 'half', id / 2) nested",
    "date_add(DATE '2024-02-28', CAST(id % 2 AS int)) day",
    "element_at(array('US/East', 'a b:c=d', '100%', NULL, 'é+'), CAST(id % 5 AS int) + 1) region",
]


def answer(name: str, source_format: str = "parquet", **options: str) -> None:
    table = spark.read.load(str(folder / name), format=source_format, **options).toArrow()
    with pa.ipc.new_file(answers / f"{name}.arrow", table.schema) as writer:
        writer.write_table(table)


sales = spark.range(0, 60, numPartitions=3).selectExpr(*COLUMNS)
sales.write.parquet(str(folder / "plain"))
answer("plain")
sales.write.partitionBy("day", "region").parquet(str(folder / "partitioned"))
answer("partitioned")
sales.drop("sold_at").write.partitionBy("region").orc(str(folder / "orc"))
answer("orc", "orc")
sales.select("id", "day", "region").write.partitionBy("region").csv(str(folder / "text"), header=True)
answer("text", "csv", header="true", inferSchema="true")

# Three batches of one file each, of which the second is compacted.
arrivals = answers / "arrivals"
spark.range(0, 30, numPartitions=3).write.parquet(str(arrivals))
stream = spark.readStream.schema("id long").option("maxFilesPerTrigger", 1).parquet(str(arrivals))
sink = stream.selectExpr(*COLUMNS).writeStream.partitionBy("region").trigger(availableNow=True)
sink.start(str(folder / "stream"), checkpointLocation=str(answers / "progress")).awaitTermination()
# This is what a task leaves behind if its batch fails.
committed = next((folder / "stream").glob("*/*.parquet"))
shutil.copy(committed, committed.with_name("part-00000-uncommitted.c000.snappy.parquet"))
answer("stream")
spark.stop()

"""A Spark application: `spark_query.py SETUP QUERY` prints the rows of QUERY as JSON, each value as text."""

import json
import sys

from pyspark.sql import SparkSession

setup, query = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
spark.sql(setup)
print(json.dumps([[str(value) for value in row] for row in spark.sql(query).collect()]))
spark.stop()

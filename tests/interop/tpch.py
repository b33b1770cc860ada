"""TPC-H data, and the benchmark's first and twenty-first questions."""

from pathlib import Path

import duckdb

from harness import BIN, run

TABLES = ("lineitem", "orders", "supplier", "nation")

# Money is summed as decimals, so that answers are equal whatever the order of the additions. Only the
# averages are rounded.
Q1 = """
WITH shipped AS (
  SELECT l_returnflag, l_linestatus,
         CAST(l_quantity AS DECIMAL(12, 2)) AS quantity, CAST(l_extendedprice AS DECIMAL(12, 2)) AS price,
         CAST(l_discount AS DECIMAL(3, 2)) AS discount, CAST(l_tax AS DECIMAL(3, 2)) AS tax
  FROM lineitem WHERE l_shipdate <= DATE '1998-09-02')
SELECT l_returnflag, l_linestatus, sum(quantity), sum(price), sum(price * (1 - discount)),
       sum(price * (1 - discount) * (1 + tax)), CAST(avg(quantity) AS DECIMAL(12, 2)),
       CAST(avg(price) AS DECIMAL(12, 2)), CAST(avg(discount) AS DECIMAL(12, 2)), count(*)
FROM shipped GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus
"""

Q21 = """
SELECT s_name, count(*) AS waiting
FROM lineitem late
JOIN orders ON o_orderkey = late.l_orderkey
JOIN supplier ON s_suppkey = late.l_suppkey
JOIN nation ON n_nationkey = s_nationkey
WHERE o_orderstatus = 'F' AND n_name = 'SAUDI ARABIA' AND late.l_receiptdate > late.l_commitdate
  AND EXISTS (SELECT 1 FROM lineitem other
              WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey)
  AND NOT EXISTS (SELECT 1 FROM lineitem other
                  WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey
                    AND other.l_receiptdate > other.l_commitdate)
GROUP BY s_name ORDER BY waiting DESC, s_name LIMIT 100
"""


def generate(extension: str, folder: Path, *flags: str) -> Path:
    run(BIN / "tpchgen-cli", extension, "-s", "0.03", "-T", ",".join(TABLES), "-o", folder, *flags)
    return folder


def answer(query: str, folder: Path, pattern: str) -> list[tuple]:
    """DuckDB's answer over the files in `folder`; `{}` in `pattern` stands for a table's name."""
    with duckdb.connect() as db:
        for table in TABLES:
            if table in query:
                db.execute(f"CREATE VIEW {table} AS FROM '{folder / pattern.format(table)}'")
        rows = db.sql(query).fetchall()
    assert rows, "an empty answer would prove nothing"
    return rows

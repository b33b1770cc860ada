"""A Spark cluster of three nodes, each a mount namespace with its own daemon, that share one cache."""

import json
import os
import re
from contextlib import ExitStack

import pyarrow.parquet as pq

import sparks
import tpch
from harness import PROGRAMS, SMALL_ROW_GROUPS, TWINFS, background, mounted, run, wait_until

# With no segments in the shared cache, every row group that a task reads is rendered on its node.
FLAGS = ("--only", "parquet", "--disk-cache", "0", *SMALL_ROW_GROUPS)

SETTINGS = {
    "spark.executor.memory": "600m",
    "spark.executor.cores": "1",
    # Wait for both workers, and give each file to one task.
    "spark.cores.max": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1.0",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "200s",
    "spark.sql.files.maxPartitionBytes": "1g",
    "spark.sql.files.openCostInBytes": "1g",
    "spark.eventLog.enabled": "true",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
}


def start(stack, prefix, role, arguments, log, environment, ready):
    """Starts a master or a worker on free ports, and returns what `ready` finds in its log."""
    command = [*prefix, sparks.HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
    command += ["--host", sparks.LOOPBACK, "--port", "0", "--webui-port", "0", *arguments]
    process = stack.enter_context(background(command, log, env=environment))
    wait_until(lambda: bool(re.search(ready, log.read_text())), process, log)
    return re.findall(ready, log.read_text())[0]


def rows_of_each_task(events, work_dir):
    """For the executors that ran below a worker's folder, the rows that each scanning task read."""
    executors = {path.name for path in work_dir.glob("app-*/*")}
    [log] = events.glob("app-*")
    ends = [e for e in map(json.loads, log.read_text().splitlines()) if e["Event"] == "SparkListenerTaskEnd"]
    own = [end for end in ends if end["Task Info"]["Executor ID"] in executors]
    return [rows for end in own if (rows := end["Task Metrics"]["Input Metrics"]["Records Read"])]


def test_workers_share_layouts_and_render_only_what_they_read(tmp_path):
    source = tpch.generate("csv", tmp_path / "data", "--parts", "8")
    point, cache, events = tmp_path / "mnt", tmp_path / "cache", tmp_path / "events"
    events.mkdir()
    environment = os.environ | sparks.ENVIRONMENT
    environment |= {
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        "SPARK_LOCAL_DIRS": str(tmp_path / "local"),
    }

    with mounted(source, point, cache, tmp_path / "warm.log", *FLAGS) as first:
        run(TWINFS, "warm", point)
        assert first.counters()["measures"] == len(list(source.rglob("*.csv")))
        footers = [pq.read_metadata(path) for path in (point / "lineitem").iterdir()]
    # A task is known by its number of rows.
    row_groups = {footer.num_rows: footer.num_row_groups for footer in footers}
    assert len(row_groups) == 8

    with ExitStack() as stack:
        driver, *workers = nodes = [
            stack.enter_context(mounted(source, point, cache, tmp_path / f"node{n}.log", *FLAGS, apart=True))
            for n in range(3)
        ]
        assert not list(point.iterdir()), "each node must see its own mount, and nobody else any"
        log = tmp_path / "master.log"
        master = start(stack, [], "master.Master", [], log, environment, r"master at (spark://[\d.]+:\d+)")
        for n, worker in enumerate(workers):
            arguments = ["--cores", "1", "--memory", "1g", "--work-dir", tmp_path / f"work{n}", master]
            log = tmp_path / f"worker{n}.log"
            start(
                stack, worker.prefix, "worker.Worker", arguments, log, environment, "Successfully registered"
            )

        setup = driver.run(TWINFS, "ddl", point / "lineitem", "--dialect", "spark")
        settings = sparks.settings(tmp_path) | SETTINGS | {"spark.eventLog.dir": str(events)}
        submit = [sparks.HOME / "bin" / "spark-submit", "--master", master, *sparks.flags(settings)]
        output = driver.run(*submit, PROGRAMS / "spark_query.py", setup, tpch.Q1, env=environment)
        counters = [node.counters() for node in nodes]

    expected = tpch.answer(tpch.Q1, source, "{}/*.csv")
    assert json.loads(output.splitlines()[-1]) == [[str(value) for value in row] for row in expected]
    assert [(each["measures"], each["surveys"]) for each in counters] == [(0, 0)] * 3
    assert counters[0]["renders"] == 0

    tasks = [rows_of_each_task(events, tmp_path / f"work{n}") for n in range(2)]
    assert all(tasks), "both workers must take part"
    assert sorted(tasks[0] + tasks[1]) == sorted(row_groups)
    for own, each in zip(tasks, counters[1:], strict=True):
        groups = sum(row_groups[rows] for rows in own)
        # A twin's header and footer are segments too.
        assert groups <= each["renders"] <= groups + 2 * len(own)

"""Programs that write, at work inside a writable mount."""

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest

import sparks
from harness import run, write

TRIPS = "id,zip\n1,00731\n2,94127\n"

COUNT_UP = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=120, isolation_level=None)
for _ in range(100):
    database.execute("BEGIN IMMEDIATE")
    database.execute("INSERT INTO t SELECT count(*) FROM t")
    database.execute("COMMIT")
"""


@pytest.fixture
def source(tmp_path):
    write(tmp_path / "data" / "trips.csv", TRIPS)
    return tmp_path / "data"


@pytest.fixture
def top(source, mount):
    return mount(source, "--writable").point


def shell(folder, script):
    return run("sh", "-ec", script, cwd=folder)


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_sqlite_takes_turns_among_processes(source, top, journal):
    with closing(sqlite3.connect(top / "db")) as database:
        assert database.execute(f"PRAGMA journal_mode={journal}").fetchall() == [(journal,)]
        database.execute("CREATE TABLE t (n)")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run(sys.executable, "-c", COUNT_UP, top / "db"), range(3)))
    with closing(sqlite3.connect(source / "db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(DISTINCT n), max(n) FROM t").fetchall() == [(300, 299)]


def test_git_commits_switches_and_packs(source, top):
    said = shell(
        top,
        """git() { command git -c user.name=test -c user.email=test@example.invalid "$@"; }
        git init -q -b main; echo '*.parquet' >.gitignore; git add .; git commit -qm first
        git switch -qc other; sed -i s/94127/02128/ trips.csv; mkdir more; cp trips.csv more/
        git add .; git commit -qm second; tail -1 trips.tsv
        git switch -q main; tail -1 trips.tsv; git gc -q; git fsck; git clone -q . copy; git status --short""",
    )
    assert said == "2\t02128\n2\t94127\n?? copy/\n"
    assert shell(source, "git fsck; git log --format=%s other; ls") == "second\nfirst\ncopy\ntrips.csv\n"


@pytest.mark.parametrize(
    "copy", ["rsync -aH {0}/ in", "mkdir in; tar -C {0} -c --sort=name . | tar -C in -x"]
)
def test_a_copy_keeps_all_even_a_file_with_a_twins_name(source, top, tmp_path, copy):
    original = write(tmp_path / "original" / "sub" / "a.csv", TRIPS).parent.parent
    shell(original, "cd sub; echo real >a.parquet; ln a.csv hard; ln -s a.csv soft; chmod 640 a.csv")
    shell(original, "find . -exec touch -h -d 2020-02-02 {} +")
    shell(top, copy.format(original))
    describe = "find . -printf '%p %y %m %n %T@\\n' | sort; cat sub/*"
    assert shell(source / "in", describe) == shell(original, describe)


def test_duckdb_writes_beside_a_twin(source, top):
    with duckdb.connect(top / "work.duckdb") as database:
        database.sql(f"CREATE TABLE trips AS FROM '{top}/trips.parquet'")
        for limit in (2, 1):
            database.sql(f"COPY (FROM trips LIMIT {limit}) TO '{top}/result.parquet'")
            assert (top / "result.csv").read_text().splitlines() == TRIPS.splitlines()[: limit + 1]
        database.sql(f"COPY trips TO '{top}/by_id' (FORMAT parquet, PARTITION_BY id)")
    assert (top / "by_id.csv").read_text() == "zip,id\n00731,1\n94127,2\n"
    with duckdb.connect(source / "work.duckdb") as database:
        assert database.sql("SELECT min(zip) FROM trips").fetchall() == [("00731",)]


def test_spark_writes_and_overwrites(source, top, tmp_path):
    with sparks.session("local[2]", sparks.settings(tmp_path)) as spark:
        trips = spark.read.parquet(str(top / "trips.parquet"))
        for limit in (2, 1):
            trips.limit(limit).write.mode("overwrite").partitionBy("id").parquet(str(top / "out"))
            assert (top / "out.csv").read_text().splitlines() == ["zip,id", "00731,1", "94127,2"][: limit + 1]
    assert sorted(path.name for path in (source / "out").glob("[!.]*")) == ["_SUCCESS", "id=1"]

"""Fixtures that several topics share."""

from contextlib import ExitStack, contextmanager

import pytest

pytest.register_assert_rewrite("harness", "cells", "tpch")

import tpch
from harness import mounted


@contextmanager
def mounter(folders):
    with ExitStack() as stack:

        def mount(source, *flags, name="mnt"):
            home = folders.mktemp("mount")
            return stack.enter_context(mounted(source, home / name, home / "cache", home / "log", *flags))

        yield mount


@pytest.fixture
def mount(tmp_path_factory):
    """`mount(source, *flags)` mounts a folder, with an empty cache, until the test ends."""
    with mounter(tmp_path_factory) as mount:
        yield mount


@pytest.fixture(scope="module")
def module_mount(tmp_path_factory):
    """As `mount`, until the module ends."""
    with mounter(tmp_path_factory) as mount:
        yield mount


@pytest.fixture(scope="session")
def tpch_csv(tmp_path_factory):
    return tpch.generate("csv", tmp_path_factory.mktemp("tpch-csv"))


@pytest.fixture(scope="session")
def tpch_parquet(tmp_path_factory):
    return tpch.generate("parquet", tmp_path_factory.mktemp("tpch-parquet"))

import os
import re
import subprocess
import sys
import warnings

import jax
import numpy as np
import pytest
from jax._src.compilation_cache import compress_executable
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from polytome.runtime import cache_folder
from polytome.runtime.cache import compilation_cache

COMPILE = """
import jax, numpy
from polytome.runtime.cache import compilation_cache
with compilation_cache():
    print(jax.jit(lambda x: x * 2)(numpy.float32(3)))
"""


@pytest.fixture
def ours(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYTOME_CACHE_DIR", str(tmp_path / "ours"))
    before = dict(jax.config.values)
    yield cache_folder.private_folder()
    for name in ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"):
        jax.config.update(name, before[name])
    reset_cache()


def compile_something(number):
    jax.jit(lambda x: x + number)(np.float32(1))


def entries(folder):
    return sorted(folder.glob("*-cache"))


def test_the_hosts_settings_come_back(ours):
    settings, filters = dict(jax.config.values), list(warnings.filters)
    with compilation_cache(), compilation_cache():
        compile_something(1)
    assert (dict(jax.config.values), warnings.filters) == (settings, filters)
    assert len(entries(ours)) == 1


def test_a_folder_that_the_host_sets_later_is_the_one_used(ours, tmp_path):
    with compilation_cache():
        compile_something(2)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compile_something(3)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "host"))
    compile_something(4)
    with compilation_cache():
        compile_something(5)
    assert (len(entries(ours)), len(entries(tmp_path / "host"))) == (1, 2)
    assert jax.config.jax_compilation_cache_dir == str(tmp_path / "host")


def test_an_entry_is_loaded_quietly_and_one_that_is_cut_short_is_repaired(ours):
    def run():
        done = subprocess.run([sys.executable, "-c", COMPILE], capture_output=True, check=True)
        assert done.stdout.strip() == b"6.0"
        assert not re.search(b"cache|cpu_aot_loader", done.stderr)

    run()
    run()
    (entry,) = entries(ours)
    entry.write_bytes(entry.read_bytes()[:200])
    run()
    assert entries(ours) == [entry]
    assert entry.stat().st_size > 200


def test_the_least_used_entries_go_when_the_cache_is_full(ours, monkeypatch):
    older = ours.with_name("jax-0.1.0")
    older.mkdir()
    files = [older / "a-cache", ours / "b-cache", ours / "c-cache", older / "not-ours"]
    for age, file in enumerate(files):
        file.write_bytes(compress_executable(os.urandom(1000)))
        os.utime(file, (age, age))
    monkeypatch.setattr(cache_folder, "MOST_BYTES", 1500)
    with compilation_cache():
        compile_something(6)
    assert [file.exists() for file in files] == [False, False, True, True]

import os
import subprocess
import sys

import pytest

INNER = "from trailcast.kernels.compiling import inner\n\n@inner\ndef answer():\n    return {}\n"
OUTER = """
from trailcast.kernels.compiling import compiled
{}

@compiled
def ask():
    return {}()
"""
PROGRAM = """
import sys, trailcast
trailcast.__path__.append(sys.argv[1])
from trailcast.probe.outer import ask
print(ask())
"""
OUT_OF_BOUNDS = """
import numpy as np
from trailcast.kernels.compiling import compiled
from trailcast.kernels.lanes import operations_for, total

_, load, _ = operations_for(32)

@compiled
def read(rows):
    return total(load(rows[:1], 1))

def ask():
    return int(read(np.ones((2, 32), np.float32)))
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "probe").mkdir()
    (tmp_path / "probe" / "__init__.py").touch()
    return tmp_path / "probe"


def ask(package, *launcher):
    """The answer, and whether it had to be compiled."""
    result = subprocess.run(
        [*launcher, sys.executable, "-B", "-c", PROGRAM, package.parent], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return int(result.stdout), "Compiling" in result.stderr


@pytest.mark.parametrize(
    ("file", "statement", "call"),
    [
        ("inner.py", "from trailcast.probe.inner import answer", "answer"),
        ("inner.py", "import trailcast.probe.inner", "trailcast.probe.inner.answer"),
        ("__init__.py", "from trailcast.probe import answer", "answer"),
    ],
)
def test_compiled_code_is_cached_until_something_that_it_inlines_changes(package, file, statement, call):
    (package / "outer.py").write_text(OUTER.format(statement, call))

    def run(value):
        (package / file).write_text(INNER.format(value))
        return ask(package)

    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]


def test_a_read_only_cache_is_still_read_and_what_it_lacks_is_compiled(package):
    # Root writes to any folder, unless it gives that up.
    launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    (package / "outer.py").write_text(OUTER.format("from trailcast.probe import answer", "answer"))
    (package / "__init__.py").write_text(INNER.format(1))
    ask(package)
    subprocess.run(["chmod", "-R", "a-w", package.parent / "cache"], check=True)
    assert ask(package, *launcher) == (1, False)
    (package / "__init__.py").write_text(INNER.format(2))
    assert ask(package, *launcher) == (2, True)


def test_bounds_checks_reach_the_vector_operations_even_after_a_run_without_them(package):
    (package / "outer.py").write_text(OUT_OF_BOUNDS)
    assert ask(package, "env", "NUMBA_BOUNDSCHECK=0")[0] == 32
    with pytest.raises(AssertionError, match="IndexError"):
        ask(package, "env", "NUMBA_BOUNDSCHECK=1")

import subprocess
import sys

INNER = "from trailcast.compiled import inner\n\n@inner\ndef answer():\n    return {}\n"
OUTER = """
from trailcast.compiled import compiled
from trailcast.probe_inner import answer

@compiled
def ask():
    return answer()
"""
PROGRAM = """
import sys, trailcast
trailcast.__path__.append(sys.argv[1])
from trailcast.probe_outer import ask
print(ask())
"""


def test_compiled_code_is_cached_until_something_that_it_inlines_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "probe_outer.py").write_text(OUTER)

    def run(value):
        (tmp_path / "probe_inner.py").write_text(INNER.format(value))
        result = subprocess.run(
            [sys.executable, "-B", "-c", PROGRAM, tmp_path], capture_output=True, text=True, check=True
        )
        return int(result.stdout), "Compiling" in result.stderr

    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]

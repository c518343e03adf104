"""The decorators that compile trailcast's per-event loops with Numba.

Compiled code allocates nothing: callers pass in every array. That frees it from Numba's reference counting,
which would otherwise cost more than the work of a small function.
"""

import atexit
import hashlib
import inspect
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}
_IMPORT = re.compile(r"^(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL, and its machine code is kept on disk."""
    usual_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder() / _fingerprint(function.__module__))
    try:
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
        dispatcher._cache = _Cache(function)
        return cast(Function, dispatcher)
    finally:
        numba.config.CACHE_DIR = usual_folder


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is inlined there, and cached with its caller."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Skip Numba's refresh of its compiler, which imports SciPy and takes a quarter of a short run."""
        return self._load_overload(signature, context)


class _Compilations(numba.core.event.Listener):  # type: ignore[misc]
    """Counts the compilations under way, and explains the wait the first time that something is not in the cache."""

    under_way = 0
    has_spoken = False

    def on_start(self, event: Any) -> None:
        self.under_way += 1
        if not self.has_spoken and event.data["dispatcher"].py_func.__module__.startswith("trailcast."):
            self.has_spoken = True
            logging.getLogger(__name__).warning("Compiling the models for this machine: about a minute, only once.")

    def on_end(self, event: Any) -> None:
        self.under_way -= 1


_COMPILATIONS = _Compilations()
numba.core.event.register("numba:compile", _COMPILATIONS)


def is_compiling() -> bool:
    """Whether any thread is compiling just now."""
    return _COMPILATIONS.under_way > 0


@cache
def cache_folder() -> Path:
    """Return the folder for machine code.

    Numba must be able to write there, so a read-only one gets a temporary copy.
    """
    usual = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("trailcast") / "compiled")
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
        if all(os.access(folder, os.W_OK) for folder in (usual, *usual.glob("*/"), *usual.glob("*/*/"))):
            return usual
    spare = Path(tempfile.mkdtemp(prefix="trailcast-"))
    atexit.register(shutil.rmtree, spare, ignore_errors=True)
    with suppress(OSError):  # what cannot be read is compiled again
        for file in usual.glob("*/*/*.nb[ic]"):
            (copy := spare / file.relative_to(usual)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return spare


@cache
def _fingerprint(module: str) -> str:
    """Hash a module's source and all that it imports from trailcast, to name its cache folder.

    Numba checks only a function's own file, so it would miss a change to a function inlined from another.
    """
    needed, pending = set(), {module}
    while pending:
        needed |= pending
        pending = {name for each in pending for name in _imports_of(each)} - needed
    sources = [_source_of(name) for name in sorted(needed)]
    return hashlib.sha256(f"{numba.config.BOUNDSCHECK}{''.join(sources)}".encode()).hexdigest()[:16]


@cache
def _imports_of(module: str) -> set[str]:
    """The modules of trailcast that its import statements name, and the packages that hold those."""
    names = {
        f"{package}.{member}" if package else member
        for package, members in _IMPORT.findall(_source_of(module))
        for member in re.findall(r"[\w.]+", members)
    }
    return {each for name in names for each in accumulate(name.split("."), "{}.{}".format)} & _source_files().keys()


@cache
def _source_of(module: str) -> str:
    return (_source_files().get(module) or Path(inspect.getfile(sys.modules[module]))).read_text(encoding="utf-8")


@cache
def _source_files() -> dict[str, Path]:
    """Map module names to files. Modules not yet imported count too, so that import order cannot change a digest."""
    return {
        ".".join(("trailcast", *file.relative_to(root).with_suffix("").parts)).removesuffix(".__init__"): file
        for root in sys.modules["trailcast"].__path__
        for file in Path(root).rglob("*.py")
    }

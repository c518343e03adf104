"""The decorators that compile trailcast's per-event loops with Numba.

Compiled code allocates nothing: callers pass in every array. That frees it from Numba's reference counting,
which would otherwise cost more than the work of a small function.
"""

import hashlib
import inspect
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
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


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL, and its machine code is kept on disk."""
    usual_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_root() / _fingerprint(function.__module__))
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
        """Numba's own would first load its whole compiler, and SciPy: a quarter of a short run."""
        return self._load_overload(signature, context)


class _Announcer(numba.core.event.Listener):  # type: ignore[misc]
    """Explains the wait, the first time that something is not in the cache."""

    has_spoken = False

    def on_start(self, event: Any) -> None:
        if not self.has_spoken and event.data["dispatcher"].py_func.__module__.startswith("trailcast."):
            self.has_spoken = True
            logging.getLogger(__name__).warning("Compiling the models for this machine: about a minute, only once.")

    def on_end(self, event: Any) -> None:
        pass


numba.core.event.register("numba:compile", _Announcer())


@cache
def _cache_root() -> Path:
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("trailcast") / "compiled")
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError:  # no home to write in: compile on every start
        return Path(tempfile.mkdtemp(prefix="trailcast-"))
    return root


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module and all it imports from trailcast. Numba alone misses a change in an inlined function."""
    module = sys.modules[module_name]
    source = Path(inspect.getfile(module)).read_text(encoding="utf-8")
    imported = {
        name
        for package, members in re.findall(r"^from (trailcast\S*) import (\([^)]*\)|.*)", source, re.MULTILINE)
        for name in (package, *(f"{package}.{member}" for member in re.findall(r"\w+", members)))
        if name in sys.modules and not f"{module_name}.".startswith(f"{name}.")
    }
    return hashlib.sha256("".join([source, *map(_fingerprint, sorted(imported))]).encode()).hexdigest()[:16]

"""The `kernel` decorator, and the names that annotate compiled code.

Three things here have no public equivalent in Numba, so its version has an upper bound: the option
`_nrt`, the entry point that `Dispatcher.compile` returns, and a cache folder for each function.
tests/test_compiled.py checks that each still works.
"""

import collections
import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int32]
Words: TypeAlias = NDArray[np.uint64]
Floats: TypeAlias = NDArray[np.float32]
# Numba reads the fields of a structured dtype as attributes, which no type checker follows.
Record: TypeAlias = Any
Records: TypeAlias = Any

# NumPy makes a small array a quarter faster from a dtype than from a class.
BYTE, INT, WORD, FLOAT = map(np.dtype, (np.uint8, np.int32, np.uint64, np.float32))

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent
_SHARED_FOLDERS = (_PACKAGE / "core", _PACKAGE / "evaluation")
_CHECKED = bool(cast(Any, numba.config).BOUNDSCHECK)
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,  # Nothing calls the C wrappers, and they are slow to compile.
}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, and keep the machine code on disk.

    A kernel releases the GIL and checks no bounds unless NUMBA_BOUNDSCHECK=1. It cannot
    allocate: that spares every call and slice two atomic reference counts. It may call the
    kernels of its own folder, of the folders above it, and of the shared folders.
    """
    return _compiled(function)


def inlined(function: _Function) -> _Function:
    """Compile a `kernel` that is merged into its callers, as a call copies array descriptors."""
    return _compiled(function, forceinline=True)


def entry_point(function: _Function) -> _Function:
    """Compile a `kernel` for Python to call, always with the types of its first call.

    Numba would work the types out anew each time, which takes longer than most waves of a lone
    search. So pass it only contiguous arrays of Leafpool's own making.
    """
    return _with_fixed_types(_compiled(function))


def keeps_gil(function: _Function) -> _Function:
    """Compile an `entry_point` that keeps the GIL, for calls that take only microseconds.

    A thread that releases the GIL so briefly has it back before another wakes. Done for each
    position of a batch, that starves a model's thread, whose wait starts afresh each time.
    """
    return _with_fixed_types(_compiled(function, nogil=False))


def generic(function: _Function) -> _Function:
    """Compile an `entry_point` once for each dtype of its first argument."""
    variants = collections.defaultdict[Any, Any](lambda: entry_point(function))

    @functools.wraps(function)
    def call(records: Records, *arguments: Any) -> Any:
        return variants[records.dtype](records, *arguments)

    return cast(_Function, call)


def _with_fixed_types(function: _Function) -> _Function:
    dispatcher: Any = function
    source, code = inspect.unwrap(function), None

    def call(*arguments: Any) -> Any:
        nonlocal code
        if code is None:
            code = dispatcher.compile(tuple(map(numba.typeof, arguments)))
            # Callers that look the name up in its module can now skip this wrapper.
            namespace = source.__globals__
            if namespace.get(source.__name__) is call:
                namespace[source.__name__] = code
        return code(*arguments)

    def checked_call(*arguments: Any) -> Any:
        result = dispatcher(*arguments)
        assert len(dispatcher.signatures) == 1, f"the types changed: {dispatcher.signatures}"
        return result

    return cast(_Function, functools.wraps(source)(checked_call if _CHECKED else call))


def _compiled(function: _Function, **options: Any) -> _Function:
    config: Any = numba.config
    configured = config.CACHE_DIR
    config.CACHE_DIR = str(cache_root() / _cache_name(Path(inspect.getfile(function)).parent))
    try:
        return cast(_Function, numba.njit(**_OPTIONS | options)(function))
    finally:
        config.CACHE_DIR = configured


def record(**fields: Any) -> np.dtype[np.void]:
    """Return a structured dtype with C alignment."""
    return np.dtype(list(fields.items()), align=True)


def cache_root() -> Path:
    """Return the folder for files that Leafpool can regenerate, such as compiled kernels."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "leafpool")


@functools.cache
def _cache_name(folder: Path) -> str:
    # Numba notices edits to a kernel's own file only, so after a change to a function that it
    # calls it would run stale code. Name the cache after all that a kernel can depend on.
    digest = hashlib.sha256(b"checked" if _CHECKED else b"")
    for level in (folder, *folder.parents, *_SHARED_FOLDERS):
        if level.is_relative_to(_PACKAGE):
            for source in sorted(level.glob("*.py")):
                digest.update(source.read_bytes())
    return digest.hexdigest()[:16]

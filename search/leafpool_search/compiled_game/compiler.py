"""From a game's plain functions to its own copy of the batch kernels.

The functions are copied, never decorated, so the originals still run under a debugger. Each copy
sees compiled copies in place of the functions that it calls.
"""

import dis
import hashlib
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numba.extending import is_jitted

from leafpool_search.compiled import entry_point, keeps_gil
from leafpool_search.compiled_game import kernels
from leafpool_search.compiled_game.layout import work_dtype
from leafpool_search.compiled_game.plain import widened
from leafpool_search.compiled_game.rules import CompiledRules
from leafpool_search.compiled_game.safety import CheckedCompiler

_Uses: TypeAlias = dict[str, "_Uses"]  # Each name has the attributes that are read of it.

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}  # Numba has its own versions of these.
_INNER = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_OURS: Any = _INNER | {"_nrt": False, "error_model": "numpy", "boundscheck": False}
_THEIRS: Any = _INNER | {"_nrt": True, "error_model": "python", "boundscheck": True}


class Kernels(NamedTuple):
    """The entry points in `kernels.py`. Each is compiled, or read from disk, at its first call."""

    step: Callable[..., None]
    encode: Callable[..., None]
    play_out: Callable[..., None]
    play_moves: Callable[..., None]
    draw_outcomes: Callable[..., None]
    replay: Callable[..., tuple[int, int, int, float, int, int]]


def compiled_kernels(rules: CompiledRules) -> Kernels:
    digest = hashlib.sha256(repr(work_dtype(rules)).encode())
    theirs = _Copier(numba.njit(**_THEIRS, pipeline_class=CheckedCompiler), digest)
    functions = types.ModuleType("rules")  # Numba takes a module's attributes as constants.
    for name in kernels.FUNCTIONS[1:]:
        setattr(functions, name, theirs.converted(getattr(rules, name), {}))
    ours = _Copier(numba.njit(**_OURS), digest, rules=functions, **kernels.constants_of(rules))
    digest.update(repr(kernels.constants_of(rules)).encode())
    entries = {name: ours.copy(getattr(kernels, name)) for name in Kernels._fields}
    # The names make the files of the disk cache, and the symbols in machine code. Two games, or
    # two versions of one, must share neither.
    for copy in (*theirs.copies, *ours.copies):
        copy.__qualname__ = f"{copy.__name__}_{digest.hexdigest()[:16]}"
    replay = keeps_gil(entries.pop("replay"))
    return Kernels(replay=replay, **{name: entry_point(each) for name, each in entries.items()})


def plain_kernels(rules: CompiledRules) -> Kernels:
    """Return kernels that run as plain Python, and call the game's own functions."""
    ours = _Copier(lambda copy: copy, hashlib.sha256(), rules=rules, **kernels.constants_of(rules))

    def plain(name: str) -> Callable[..., Any]:
        copy = ours.copy(getattr(kernels, name))

        def call(*arguments: Any) -> Any:
            with np.errstate(over="ignore"):  # Compiled integers wrap silently.
                return copy(*map(widened, arguments))

        return call

    return Kernels(*map(plain, Kernels._fields))


class _Copier:
    """Copies functions with all that they call, and adds all that they depend on to `digest`."""

    def __init__(self, decorate: Callable[[Any], Any], digest: Any, **replaced: Any) -> None:
        self.copies: list[types.FunctionType] = []
        self._decorate, self._digest, self._replaced = decorate, digest, replaced
        self._decorated: dict[Any, Any] = {}
        self._callers: list[types.FunctionType] = []

    def copy(self, function: types.FunctionType) -> types.FunctionType:
        if function in self._callers:  # Nothing could catch an overflow of the stack.
            raise ValueError(f"{function.__name__} is recursive: write it as a loop")
        self._callers.append(function)
        codes = list(_codes(function.__code__))
        uses, given = _uses(codes), function.__globals__
        self._digest.update(repr([_essence(code) for code in codes]).encode())
        self._digest.update(pickle.dumps(function.__defaults__))
        names = [name for name in uses if name in given and name not in self._replaced]
        namespace = {name: self.converted(given[name], uses[name]) for name in names}
        # Numba imports a function's module by its name, which a game's may not have.
        namespace |= {"__name__": kernels.__name__, **self._replaced}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        closure = [self.converted(cell.cell_contents, uses.get(name, {})) for name, cell in cells]
        copy = types.FunctionType(
            function.__code__,
            namespace,
            None,
            function.__defaults__,
            tuple(map(types.CellType, closure)),
        )
        self.copies.append(copy)
        self._callers.pop()
        return copy

    def converted(self, value: Any, uses: _Uses) -> Any:
        """Return what compiled code should see in place of `value`, of which it reads `uses`."""
        is_module = isinstance(value, types.ModuleType)
        home = value.__name__ if is_module else getattr(value, "__module__", None) or ""
        package = home.partition(".")[0]
        if (has_decorator := bool(is_jitted(value))) and package != "leafpool_search":
            raise ValueError(f"{value.__name__} has a decorator of Numba's: remove it")
        if isinstance(value, types.FunctionType) and package not in _LIBRARIES:
            if value not in self._decorated:
                self._decorated[value] = self._decorate(self.copy(value))
            self._digest.update(str(list(self._decorated).index(value)).encode())
            return self._decorated[value]
        if is_module and package not in _LIBRARIES:
            module = types.ModuleType(home)
            for name, inner in uses.items():
                setattr(module, name, self.converted(getattr(value, name), inner))
            return module
        is_named = is_module or has_decorator
        self._digest.update(pickle.dumps((home, value.__name__) if is_named else value))
        return value


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _uses(codes: list[types.CodeType]) -> _Uses:
    """Return the names from outside that the code reads."""
    uses: _Uses = {}
    last: _Uses = {}
    for code in codes:
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                last = uses.setdefault(instruction.argval, {})
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                last = last.setdefault(instruction.argval, {})
            elif instruction.opname != "EXTENDED_ARG":
                last = {}
    return uses


def _essence(code: types.CodeType) -> tuple[Any, ...]:
    constants = [each for each in code.co_consts if not isinstance(each, types.CodeType)]
    return code.co_code, code.co_names, constants

"""From a game's plain functions to its own copy of the batch kernels.

The functions are copied, never decorated, so the originals still run under a debugger. Each copy
sees compiled copies in place of the functions that it calls.
"""

import dis
import functools
import hashlib
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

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
_THEIRS["pipeline_class"] = CheckedCompiler


def compiled_kernels(rules: CompiledRules) -> types.ModuleType:
    """Return a copy of `kernels`. Each kernel is compiled, or read from disk, at its first call."""
    copier = _Copier(repr((work_dtype(rules), kernels.constants_of(rules))))
    functions = types.ModuleType("rules")  # Numba takes a module's attributes as constants.
    for name in kernels.FUNCTIONS[1:]:
        setattr(functions, name, copier.converted(getattr(rules, name), {}))
    module, ours = _copy_of_kernels(rules, functions)
    # The names make the files of the disk cache, and the symbols in machine code. Two games, or
    # two versions of one, must share neither.
    for copy in (*copier.copies, *ours):
        copy.__qualname__ = f"{copy.__name__}_{copier.digest.hexdigest()[:16]}"
    for copy in ours:
        decorate = keeps_gil if copy.__name__ == "replay" else entry_point
        is_inner = copy.__name__.startswith("_")
        setattr(module, copy.__name__, numba.njit(**_OURS)(copy) if is_inner else decorate(copy))
    return module


def plain_kernels(rules: CompiledRules) -> types.ModuleType:
    """Return a copy of `kernels` that runs as plain Python, and calls the game's own functions."""

    def call(kernel: Callable[..., Any], *arguments: Any) -> Any:
        with np.errstate(over="ignore"):  # Compiled integers wrap silently.
            return kernel(*map(widened, arguments))

    module, ours = _copy_of_kernels(rules, rules)
    for copy in ours:
        if not copy.__name__.startswith("_"):
            setattr(module, copy.__name__, functools.partial(call, copy))
    return module


def _copy_of_kernels(rules: CompiledRules, functions: Any) -> tuple[types.ModuleType, list[Any]]:
    """Return the module for one game, and its functions."""
    module, copies = types.ModuleType(kernels.__name__), []
    vars(module).update(vars(kernels), rules=functions, **kernels.constants_of(rules))
    for name, value in vars(kernels).items():
        if isinstance(value, types.FunctionType) and value.__module__ == kernels.__name__:
            copies.append(types.FunctionType(value.__code__, vars(module)))
            setattr(module, name, copies[-1])
    return module, copies


class _Copier:
    """Copies functions with all that they call, and adds all that they depend on to `digest`."""

    def __init__(self, traits: str) -> None:
        self.copies: list[types.FunctionType] = []
        self.digest = hashlib.sha256(traits.encode())
        self._decorated: dict[Any, Any] = {}
        self._callers: list[types.FunctionType] = []

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        if function in self._callers:  # Nothing could catch an overflow of the stack.
            raise ValueError(f"{function.__name__} is recursive: write it as a loop")
        self._callers.append(function)
        codes = list(_codes(function.__code__))
        uses, given = _uses(codes), function.__globals__
        self.digest.update(repr([_essence(code) for code in codes]).encode())
        self.digest.update(pickle.dumps(function.__defaults__))
        for name in uses:
            if isinstance(given.get(name), list | dict | set):
                kind = type(given[name]).__name__
                raise ValueError(
                    f"{function.__name__} reads the {kind} {name}: make it a tuple or a NumPy array"
                )
        namespace = {
            name: self.converted(given[name], uses[name]) for name in uses if name in given
        }
        # Numba imports a function's module by its name, which a game's may not have.
        namespace["__name__"] = kernels.__name__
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
                self._decorated[value] = numba.njit(**_THEIRS)(self._copy(value))
            self.digest.update(str(list(self._decorated).index(value)).encode())
            return self._decorated[value]
        if is_module and package not in _LIBRARIES:
            module = types.ModuleType(home)
            for name, inner in uses.items():
                setattr(module, name, self.converted(getattr(value, name), inner))
            return module
        is_named = is_module or has_decorator
        self.digest.update(pickle.dumps((home, value.__name__) if is_named else value))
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

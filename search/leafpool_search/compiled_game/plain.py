"""Records and arrays that behave in plain Python as they do in compiled code.

Numba computes in 64 bits whatever a field's type, and wraps a number that it stores. NumPy would
compute in the field's own type, so that `1 << cell` could overflow a byte.
"""

from typing import Any

import numpy as np


class PlainState:
    """One record, whose fields are its attributes."""

    def __init__(self, fields: np.void) -> None:
        vars(self)["_fields"] = fields

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields.dtype.names:
            raise AttributeError(f"the state has no field {name!r}")
        return widened(self._fields[name])

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        self._fields[name] = _wrapped(value, self._fields.dtype[name].base)

    def __repr__(self) -> str:
        names = [name for name in self._fields.dtype.names if not name.startswith("_")]
        return "\n".join(f"{name}: {self._fields[name]}" for name in names)


class PlainArray(np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        return widened(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, _wrapped(value, self.dtype))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return widened(array[()])  # NumPy would make a sum an array without axes.


def widened(value: Any) -> Any:
    """Return a NumPy value as compiled code would see it."""
    if isinstance(value, np.integer) and value.itemsize < 8:
        return np.int64(value)
    if isinstance(value, np.void):
        return PlainState(value)
    return value.view(PlainArray) if isinstance(value, np.ndarray) else value


def _wrapped(value: Any, dtype: np.dtype[Any]) -> Any:
    return np.asarray(value).astype(dtype) if dtype.kind in "iu" else value

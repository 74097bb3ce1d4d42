"""A compiler that limits loops, and refuses the indices that Numba's `boundscheck` misses."""

# mypy: allow-untyped-calls

from typing import Any

from numba.core import ir, types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.errors import TypingError, UnsupportedError
from numba.core.typed_passes import NopythonTypeInference
from numba.core.untyped_passes import LiteralUnroll

from leafpool_search.compiled_game.loops import CountIterations

# These read or write at an address that the caller works out.
_UNCHECKED = {"as_strided", "carray", "ctypes", "farray", "flat", "item", "itemset"}


class _RefuseUncheckedIndices(AnalysisPass):
    _name = "leafpool_refuse_unchecked_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.body:
                if use := _unchecked_use(statement, state.typemap):
                    raise UnsupportedError(f"{use} is not checked: use a loop", loc=statement.loc)
        return False


def _unchecked_use(statement: Any, type_of: Any) -> str | None:
    node: Any = statement.value if isinstance(statement, ir.Assign) else statement
    operation = getattr(node, "op", None)
    if isinstance(node, ir.SetItem) or operation == "getitem":
        index = type_of[node.index.name]
        parts: Any = index if isinstance(index, types.BaseTuple) else [index]
        if not all(
            isinstance(part, types.Number | types.Boolean | types.SliceType) for part in parts
        ):
            container = node.value if operation else node.target
            if isinstance(type_of[container.name], types.Array):
                return "an index that is neither a number nor a slice"
    if operation == "getattr" and node.attr in _UNCHECKED:
        return None if isinstance(type_of[node.value.name], types.Record) else f".{node.attr}"
    return node.name if isinstance(node, ir.Global) and node.name == "as_strided" else None


register_pass(mutates_CFG=False, analysis_only=True)(_RefuseUncheckedIndices)


class CheckedCompiler(CompilerBase):
    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except KeyError as error:  # That is all that Numba says of a field's name.
            raise TypingError(f"in {function.__name__}: the state has no field {error}") from None

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(CountIterations, LiteralUnroll)
        pipeline.add_pass_after(_RefuseUncheckedIndices, NopythonTypeInference)
        pipeline.finalize()
        return [pipeline]

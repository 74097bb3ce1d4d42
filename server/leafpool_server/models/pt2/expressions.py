"""The symbolic sizes of a `.pt2` file, which torch gives to `sympy.sympify` and so to `eval`."""

import ast
import re

from leafpool_search.errors import quoted
from leafpool_server.models.base import ModelError

# Torch writes sizes with `sympy.srepr`, as nested calls of sympy's classes and of its own.
FUNCTIONS = {
    *("Integer", "Rational", "Add", "Mul", "Pow", "Abs", "Max", "Min", "floor", "ceiling"),
    *("Equality", "Unequality", "LessThan", "StrictLessThan", "GreaterThan", "StrictGreaterThan"),
    *("And", "Or", "Not", "Piecewise", "ExprCondPair", "Where", "Identity", "LShift", "RShift"),
    *("Mod", "PythonMod", "ModularIndexing", "FloorDiv", "CeilDiv", "CleanDiv", "PowByNatural"),
    *("IntTrueDiv", "FloatTrueDiv", "FloatPow", "ToFloat", "TruncToFloat", "RoundDecimal"),
    *("CeilToInt", "FloorToInt", "TruncToInt", "RoundToInt", "IsNonOverlappingAndDenseIndicator"),
    *("OpaqueUnaryFn_sqrt", "BitwiseFn_bitwise_and", "BitwiseFn_bitwise_or"),
}
# Any other function would evaluate a string as a further expression.
TEXT_ARGUMENTS = {"Symbol": "[a-z]{1,3}[0-9]{1,6}", "Float": r"-?[0-9.]+(e[+-]?[0-9]{1,3})?"}
CONSTANTS = {"true", "false", "oo", "int_oo", "nan"}


def plain_expression(text: str) -> str:
    """Return `text` written anew from its syntax tree, since sympy has a parser of its own."""
    try:
        if _is_plain(tree := ast.parse(text, mode="eval").body):
            return ast.unparse(tree)
    except SyntaxError:
        pass
    raise ModelError(f"the size {quoted(text)} is not allowed, since it could run code")


def _is_plain(node: ast.expr) -> bool:
    match node:
        case ast.Constant(int()):
            return True
        case ast.Name(name):
            return name in CONSTANTS
        case ast.UnaryOp(ast.USub(), operand):
            return _is_plain(operand)
        case ast.Call(ast.Name(name), [ast.Constant(str(text))], keywords):
            return (
                name in TEXT_ARGUMENTS
                and re.fullmatch(TEXT_ARGUMENTS[name], text) is not None
                and all(each.arg and _is_plain(each.value) for each in keywords)
            )
        case ast.Call(ast.Name(name), arguments, []):
            return name in FUNCTIONS and all(map(_is_plain, arguments))
    return False

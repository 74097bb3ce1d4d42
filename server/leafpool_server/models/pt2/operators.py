"""What a `.pt2` file may call. Torch would look up any chain of attributes, and open files."""

import re

import torch

ON_SIZES = {
    *(f"_operator.{name}" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")),
    *(f"_operator.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos")),
    *(f"_operator.{name}" for name in ("and_", "or_", "lshift", "rshift", "getitem")),
    *(f"torch.sym_{name}" for name in ("not", "int", "float", "ite", "max", "min", "sqrt")),
    *("math.trunc", "torch._sym_sqrt"),
    "torch.ops.aten._assert_scalar.default",
    "torch.ops.aten.sym_constrain_range.default",
    "torch.ops.aten.sym_constrain_range_for_size.default",
}
# These call only the nested graphs that they are given, which are checked like the main one.
ON_GRAPHS = {
    f"torch.ops.higher_order.{name}"
    for name in (
        *("wrap_with_set_grad_enabled", "wrap_with_autocast", "flex_attention"),
        *("cond", "while_loop", "map_impl", "scan", "associative_scan"),
    )
}
OF_VMAP = {
    f"torch._functorch.predispatch.{name}"
    for name in (
        *("_add_batch_dim", "_remove_batch_dim", "lazy_load_decompositions"),
        *("_vmap_increment_nesting", "_vmap_decrement_nesting"),
    )
}
PLAIN_TYPES = {
    "Tensor",
    "int",
    "float",
    "bool",
    "number",
    "Device",
    "Generator",
    "List",
    "Optional",
}
# Each of these chooses a variant of a computation. Other text could name a file, as in `from_file`.
TEXT_PARAMETERS = {
    *("approximate", "assert_msg", "driver", "equation", "indexing", "interpolation", "mode"),
    *("norm", "ord", "p", "pad_mode", "padding", "padding_side", "reduce", "rounding_mode"),
    *("side", "UPLO", "api_name"),
}


def is_allowed_operator(target: str) -> bool:
    if target in ON_SIZES | ON_GRAPHS | OF_VMAP:
        return True
    match = re.fullmatch(r"torch\.ops\.(aten|prims)\.(\w+)\.(\w+)", target, re.ASCII)
    if match is None:
        return False
    namespace, name, overload = match.groups()
    operator = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    return isinstance(operator, torch._ops.OpOverload) and _only_computes(operator._schema)


def _only_computes(schema: torch.FunctionSchema) -> bool:
    """Say whether an operator works on tensors, and takes nothing else but numbers and options."""
    for argument in schema.arguments:
        allowed = PLAIN_TYPES | {"str"} if argument.name in TEXT_PARAMETERS else PLAIN_TYPES
        if not set(re.findall(r"\w+", str(argument.type))) <= allowed:
            return False
    return any("Tensor" in str(each.type) for each in (*schema.arguments, *schema.returns))

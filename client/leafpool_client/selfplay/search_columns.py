"""The replies to searches as one Arrow array, with the names that a shard's decisions have."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from leafpool_client.options import enum_names
from leafpool_client.v1 import leafpool_pb2 as pb

# These are the fields of a decision that its search decides.
SEARCHED = {
    "actions": pa.list_(pa.string()),
    "policy": pa.list_(pa.float32()),
    "visits": pa.list_(pa.int32()),
    "root_value": pa.float32(),
    "root_v_hat": pa.float32(),
    "model_version": pa.string(),
    "stop_reason": pa.string(),
    "fallback_reason": pa.string(),
}
_STATS = dict.fromkeys(("simulations", "network_calls", "max_depth"), pa.int32())
_STOP_REASONS = enum_names(pb.StopReason.DESCRIPTOR)
_SCALARS = {
    FieldDescriptor.TYPE_INT32: pa.int32(),
    FieldDescriptor.TYPE_INT64: pa.int64(),
    FieldDescriptor.TYPE_FLOAT: pa.float64(),
    FieldDescriptor.TYPE_DOUBLE: pa.float64(),
    FieldDescriptor.TYPE_STRING: pa.dictionary(pa.int32(), pa.string()),
}


def search_columns(replies: Sequence[pb.SearchResponse], with_diagnostics: bool) -> pa.StructArray:
    """Return the `SEARCHED` fields of each reply, and those that `game_diagnostics` reads."""
    types = SEARCHED | _STATS
    if with_diagnostics:
        types["diagnostics"] = _type(pb.SearchResponse.DESCRIPTOR.fields_by_name["diagnostics"])
    rows = [
        {
            "actions": reply.actions[:],
            "policy": reply.policy[:],
            "visits": reply.visits[:],
            "root_value": reply.root_value,
            "root_v_hat": reply.root_v_hat if reply.HasField("root_v_hat") else None,
            "model_version": reply.model_version,
            "stop_reason": _STOP_REASONS[reply.stop_reason],
            "fallback_reason": reply.diagnostics.fallback_reason or None,
            **{name: getattr(reply.stats, name) for name in _STATS},
            "diagnostics": _plain(reply.diagnostics) if with_diagnostics else None,
        }
        for reply in replies
    ]
    return pa.array(rows, pa.struct(types))


def _type(field: FieldDescriptor) -> pa.DataType:
    if message := field.message_type:
        kind = pa.struct({each.name: _type(each) for each in message.fields})
    else:
        kind = _SCALARS[field.type]
    return pa.list_(kind) if field.name == "rounds" else kind  # No other field is repeated.


def _plain(message: Message) -> dict[str, Any]:
    """Return all the fields of `message`, with None for an empty text."""
    fields = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type:
            value = _plain(value) if isinstance(value, Message) else list(map(_plain, value))
        fields[field.name] = None if value == "" else value
    return fields

"""The weights that an ONNX file keeps in other files, which ONNX calls external data."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, TensorProto
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from leafpool_server.models.base import ModelError
from leafpool_server.models.stamps import stamp


def load_with_weights(path: Path) -> ModelProto:
    """Return the model with every weight in memory, so that no runtime opens a file for it."""
    model = _load_graph(path)
    files = weight_files(path, _locations(model))
    for file in files.values():
        _require_own_weights(path, file)
    for tensor in _external_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = str(files[entry.value].relative_to(path.parent))
        load_external_data_for_tensor(tensor, str(path.parent))
    return model


def weight_locations(path: Path) -> list[str]:
    """Return the names that the model in `path` gives its files of weights."""
    return _locations(_load_graph(path))


def weight_files(path: Path, locations: Sequence[str]) -> dict[str, Path]:
    """Return the file that each location stands for, and refuse one outside the model's folder."""
    files = {location: path.parent / location for location in locations}
    if len(files) == 1:
        files = {location: _follow_rename(path, file) for location, file in files.items()}
    folder = os.path.realpath(path.parent)
    for location, file in files.items():
        if Path(location).anchor or not Path(os.path.realpath(file)).is_relative_to(folder):
            raise ModelError(f"its weights are in {location!r}, which is outside its folder")
    return files


def _follow_rename(path: Path, named: Path) -> Path:
    """Torch writes `.new.onnx.data` into `.new.onnx`, and that stays when both are renamed."""
    renamed = path.with_name(f"{path.name}.data")
    model, old, new = stamp(path), stamp(named), stamp(renamed)
    if not (model and new and named.suffix == ".data"):
        return named
    if old is None:
        return renamed
    # Either the next export has taken the dot name, or the other file is left from an earlier
    # version. The weights that belong to this model were written at about the same time as it.
    is_nearer = abs(new.modified_ns - model.modified_ns) <= abs(old.modified_ns - model.modified_ns)
    return renamed if named.name.startswith(".") and is_nearer else named


def _require_own_weights(path: Path, file: Path) -> None:
    model, weights = stamp(path), stamp(file)
    is_left_behind = file.name.startswith(".") and not path.name.startswith(".")
    advice = f"; publish them as {path.name}.data" if is_left_behind else ""
    if not (model and weights and file.is_file()):
        raise ModelError(f"its weights are in {file.name}, which is missing{advice}")
    # Renaming the model has set its status-change time, so a later write is another export's.
    if is_left_behind and weights.modified_ns > max(model.modified_ns, model.changed_ns):
        raise ModelError(f"its weights were in {file.name}, which has been overwritten{advice}")


def _load_graph(path: Path) -> ModelProto:
    if not path.stat().st_size:  # Protobuf would read a model with no graph.
        raise ModelError("not a whole ONNX file: it is empty")
    try:
        return onnx.load(path, load_external_data=False)
    except DecodeError as error:
        raise ModelError(f"not a whole ONNX file: {error}") from error


def _locations(model: ModelProto) -> list[str]:
    entries = (entry for tensor in _external_tensors(model) for entry in tensor.external_data)
    locations = {entry.value for entry in entries if entry.key == "location"}
    # Protobuf gives bytes for text that is not UTF-8.
    if not all(isinstance(each, str) and each.isprintable() for each in locations):
        raise ModelError("the name of a file of weights is damaged")
    return sorted(locations)


def _external_tensors(message: Message) -> Iterator[TensorProto]:
    """ONNX's own loader misses some, such as sparse ones, and would leave them to the runtime."""
    if isinstance(message, TensorProto):
        if uses_external_data(message):
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _external_tensors(part)

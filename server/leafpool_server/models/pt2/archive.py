"""Copies the records of a `.pt2` file that hold plain data into a new archive."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator

from torch.export.pt2_archive import PT2ArchiveWriter, constants

from leafpool_search.errors import quoted
from leafpool_server.models.base import ModelError
from leafpool_server.models.pt2.fields import checked, checked_program

MODEL = "model"  # `torch.export.save` gives its program this name.
PROGRAM = constants.MODELS_FILENAME_FORMAT.format(MODEL)
SAMPLE_INPUTS = constants.SAMPLE_INPUTS_FILENAME_FORMAT.format(MODEL)
TENSOR_LISTS = {
    constants.WEIGHTS_DIR: constants.WEIGHTS_CONFIG_FILENAME_FORMAT.format(MODEL),
    constants.CONSTANTS_DIR: constants.CONSTANTS_CONFIG_FILENAME_FORMAT.format(MODEL),
}
NOT_AN_ARCHIVE = "not a whole archive from torch.export.save"


def sanitized(file: bytes) -> bytes:
    """Return an archive of the same program that is safe for `torch.export.load`."""
    result = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(file)) as archive, PT2ArchiveWriter(result) as writer:
            for name, content in _safe_records(archive):
                writer.write_bytes(name, content)
    except zipfile.BadZipFile as error:  # A record that fails its CRC raises this too.
        raise ModelError(f"{NOT_AN_ARCHIVE}: {error}") from error
    return result.getvalue()


def _safe_records(archive: zipfile.ZipFile) -> Iterator[tuple[str, bytes]]:
    # All records lie in one folder, whose name does not matter.
    records = {name.partition("/")[2]: name for name in archive.namelist()}

    def read(name: str) -> bytes:
        if name not in records:
            raise ModelError(f"{NOT_AN_ARCHIVE}: it has no {name}")
        return archive.read(records[name])

    if PROGRAM not in records and any(n.startswith(constants.AOTINDUCTOR_DIR) for n in records):
        raise ModelError("an AOTInductor package is machine code, which is not loaded")
    if any(f"{folder}{MODEL}.pt" in records for folder in TENSOR_LISTS):
        raise ModelError("its weights are pickled, which could run code; export with a newer torch")
    if (
        version := read(constants.ARCHIVE_VERSION_PATH).decode()
    ) != constants.ARCHIVE_VERSION_VALUE:
        raise ModelError(f"archive version {quoted(version)} is not one that this torch reads")
    yield PROGRAM, json.dumps(checked_program(json.loads(read(PROGRAM)))).encode()
    yield SAMPLE_INPUTS, b""  # They are a pickle, and nothing needs them.
    for folder, listing in TENSOR_LISTS.items():
        yield from _tensors(read, folder, listing)


def _tensors(
    read: Callable[[str], bytes], folder: str, listing: str
) -> Iterator[tuple[str, bytes]]:
    tensors = json.loads(read(listing))["config"]
    for name, tensor in tensors.items():
        if tensor["use_pickle"]:
            raise ModelError(
                f"{quoted(name)} is pickled, which could run code; only plain tensors are loaded"
            )
    yield listing, json.dumps(checked({"config": tensors})).encode()
    for name in sorted({folder + tensor["path_name"] for tensor in tensors.values()}):
        yield name, read(name)

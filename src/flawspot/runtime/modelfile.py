"""The model file: a zip of a JSON manifest, an ONNX graph and safetensors weights."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from flawspot.errors import ModelError, describe_invalid
from flawspot.files import read_bytes, write_atomically
from flawspot.runtime.manifest import FORMAT_VERSION, READABLE_VERSIONS, Manifest

_MEMBERS = ("manifest.json", "graph.onnx", "weights.safetensors")
_MOST_BYTES, _MOST_MANIFEST_BYTES = 1 << 30, 32 << 20


@dataclass(frozen=True)
class ModelFile:
    manifest: Manifest
    graph: bytes  # batch norm folded, for inference
    weights: bytes  # not folded, for further training


def write_model_file(path: Path, model: ModelFile) -> None:
    content = io.BytesIO()
    parts = (model.manifest.model_dump_json().encode(), model.graph, model.weights)
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in zip(_MEMBERS, parts, strict=True):
            archive.writestr(zipfile.ZipInfo(name), part)
    write_atomically(path, content.getvalue())


def read_model_file(path: Path) -> tuple[ModelFile, str]:
    """The contents, and the SHA-256 of the very bytes that they came from."""
    content = read_bytes(path, _MOST_BYTES, ModelError)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_members(path, [archive.getinfo(name) for name in _MEMBERS])
            fields = json.loads(archive.read(_MEMBERS[0]))
            if (version := fields["format_version"]) not in READABLE_VERSIONS:
                raise ModelError(
                    f"{path}: has model format {version}, and this flawspot reads up to "
                    f"{FORMAT_VERSION}; upgrade flawspot"
                )
            model = ModelFile(Manifest.model_validate(fields), *map(archive.read, _MEMBERS[1:]))
    except ValidationError as error:
        raise ModelError(f"{path}: invalid manifest: {describe_invalid(error)}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OverflowError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelError(f"{path}: not a flawspot model, or a damaged one ({error})") from error
    # ONNX lets a tensor's values lie in any other file, which it names under this key.
    if b"location" in model.graph:
        raise ModelError(f"{path}: its graph refers to another file, which no flawspot model does")
    return model, hashlib.sha256(content).hexdigest()


def _check_members(path: Path, members: list[zipfile.ZipInfo]) -> None:
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("unknown compression")  # the others unpack past their stated size
    packed, unpacked = (sum(getattr(m, k) for m in members) for k in ("compress_size", "file_size"))
    if members[0].file_size > _MOST_MANIFEST_BYTES or unpacked > min(_MOST_BYTES, 20 * packed):
        raise ModelError(f"{path}: unpacks to more than the limit for a model")

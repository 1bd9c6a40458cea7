"""The files of a model that is a folder, or a name on Hugging Face."""

import json
from pathlib import Path
from typing import Any

from hbprior.messages import logger

# For when a model's own repository offers no ONNX file.
_ONNX_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}


def find(name: str, file: str) -> Path | None:
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception:  # absent, refused, offline or misnamed: the remedy is the same
        return None


def find_network(name: str) -> Path | None:
    network = find(name, "onnx/model.onnx") or find(name, "model.onnx")
    if network is None and name in _ONNX_EXPORTS:
        logger.info("Using the ONNX export of %s from %s.", name, _ONNX_EXPORTS[name])
        return find(_ONNX_EXPORTS[name], "onnx/model.onnx")
    return network


def json_in(name: str, file: str) -> Any:
    """Empty if there is no such file."""
    path = find(name, file)
    return json.loads(path.read_bytes()) if path else {}

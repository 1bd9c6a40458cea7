"""The files of a model that is a folder, or a name on Hugging Face."""

import json
import mmap
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from hbprior.messages import InputError, logger, warn

# For when a model's own repository offers no ONNX file.
_ONNX_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_NETWORKS = "onnx/model.onnx", "model.onnx"
# How ONNX's protobuf names a file of weights: the key, then the value's tag and length.
_EXTERNAL_DATA = re.compile(rb"\x08location\x12(.)([\w.-]+)", re.DOTALL)


def find(name: str, file: str) -> Path | None:
    """None only if the model is known to have no such file, since that changes its settings."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    if (cached := _cached(name, file)) is None:
        return _downloaded(name, file)
    return Path(cached) if isinstance(cached, str) else None


def find_network(name: str) -> Path | None:
    """With any files of weights beside it, as a network of more than 2 GB must have."""
    places = [(name, file) for file in _NETWORKS]
    places += [(_ONNX_EXPORTS[name], _NETWORKS[0])] if name in _ONNX_EXPORTS else []
    if not Path(name).is_dir():
        places.sort(key=lambda place: not isinstance(_cached(*place), str))
    for home, file in places:
        if network := find(home, file):
            if home != name:
                logger.info("Using the ONNX export of %s from %s.", name, home)
            for weights in _external_data(network):
                find(home, Path(file).with_name(weights).as_posix())
            return network
    return None


def _external_data(network: Path) -> set[str]:
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        named = _EXTERNAL_DATA.findall(data)
    return {name[: ord(length)].decode() for length, name in named}


def _cached(name: str, file: str) -> Any:
    """A path, the hub's mark for an absent file, or None if the cache does not know."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    with suppress(HFValidationError):
        return try_to_load_from_cache(name, file)
    return None


def _downloaded(name: str, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except errors.HFValidationError:  # neither a folder nor a possible name
        return None
    except Exception as error:  # the hub lets its HTTP library's own errors through
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        if isinstance(cause, errors.OfflineModeIsEnabled):
            warn(f"HF_HUB_OFFLINE is set, so {name!r} is taken to have no {file}: none is cached.")
        elif getattr(getattr(cause, "response", None), "status_code", None) == 404:
            _remember_absence(name, file)
        else:
            reason = str(cause or error).strip().partition("\n")[0]
            raise InputError(
                f"Could not fetch {file} of the encoder {name!r} from Hugging Face "
                f"({reason}). Check the name, your access and "
                "the connection. Or set HF_HUB_OFFLINE=1 to use what is cached, or give a folder."
            ) from error
    return None


def _remember_absence(name: str, file: str) -> None:
    """As the hub's client does, but also after a mirror's 404 that names no commit."""
    if isinstance(known := _cached(name, "tokenizer.json"), str):
        snapshot = Path(known).parent
        mark = snapshot.parents[1] / ".no_exist" / snapshot.name / file
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def json_in(name: str, file: str) -> Any:
    """Empty if there is no such file."""
    path = find(name, file)
    return json.loads(path.read_bytes()) if path else {}

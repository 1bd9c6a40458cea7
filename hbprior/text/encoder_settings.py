"""What a sentence encoder's makers say to do before and after its network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from hbprior.text.encoder_files import find, json_in

Layer = Callable[[np.ndarray], np.ndarray]

_USUAL_LENGTH, _NO_LIMIT = 256, 1_000_000
# Each mode and its older flag, in the order in which their results are joined.
_POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Layer] = {
    "Identity": np.asarray,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * special.ndtr(x),
    "Sigmoid": special.expit,
}


class EncoderSettings(NamedTuple):
    """`unfollowed` names the steps that the model asks for and that are not among these."""

    max_tokens: int
    pooling: tuple[str, ...]
    lower_case: bool = False
    prompt: str = ""
    pools_prompt: bool = True
    layers: tuple[Layer, ...] = ()
    unfollowed: tuple[str, ...] = ()

    def pooled(self, tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """From (documents, tokens, features), of which those in `mask` count."""
        vectors = np.hstack([_pooled(mode, tokens, mask) for mode in self.pooling])
        for layer in self.layers:
            vectors = layer(vectors)
        return unit(vectors)


def first_release_settings(name: str) -> EncoderSettings:
    """All that version 1 read, and so all that its files may depend on."""
    length = json_in(name, "sentence_bert_config.json").get("max_seq_length", _USUAL_LENGTH)
    is_first = json_in(name, "1_Pooling/config.json").get("pooling_mode_cls_token")
    return EncoderSettings(length, ("cls" if is_first else "mean",))


def own_settings(name: str) -> EncoderSettings:
    network = json_in(name, "sentence_bert_config.json")
    whole = json_in(name, "config_sentence_transformers.json")
    pooling, layers, unfollowed = json_in(name, "1_Pooling/config.json"), [], []
    for module in json_in(name, "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            pooling = json_in(name, f"{module['path']}/config.json")
        elif layer := _layer(name, kind, module["path"]):
            layers.append(layer)
        elif kind != "Transformer":
            unfollowed.append(kind)
    unfollowed += ["truncate_dim"] if whole.get("truncate_dim") else []
    named = pooling.get("pooling_mode") or ()
    modes = [named] if isinstance(named, str) else [*named]
    modes = modes or [
        name for name, flag in _POOLING_FLAGS.items() if pooling.get(f"pooling_mode_{flag}")
    ]
    return EncoderSettings(
        network.get("max_seq_length") or _longest_input(name),
        tuple(mode for mode in modes if mode in _POOLING_FLAGS) or ("mean",),
        bool(network.get("do_lower_case")),
        (whole.get("prompts") or {}).get(whole.get("default_prompt_name"), ""),
        pooling.get("include_prompt", True),
        tuple(layers),
        (*unfollowed, *(mode for mode in modes if mode not in _POOLING_FLAGS)),
    )


def _longest_input(name: str) -> int:
    limits = (
        json_in(name, "tokenizer_config.json").get("model_max_length"),
        json_in(name, "config.json").get("max_position_embeddings"),
    )
    return min(
        (int(limit) for limit in limits if limit and limit < _NO_LIMIT), default=_USUAL_LENGTH
    )


def _layer(name: str, kind: str, folder: str) -> Layer | None:
    from safetensors.numpy import load_file

    if kind == "Normalize":
        return unit
    if kind != "Dense" or (path := find(name, f"{folder}/model.safetensors")) is None:
        return None
    weights, said = load_file(path), json_in(name, f"{folder}/config.json")
    if after := _ACTIVATIONS.get(said.get("activation_function", "Tanh").rpartition(".")[2]):
        return lambda x: after(x @ weights["linear.weight"].T + weights.get("linear.bias", 0))
    return None


def _pooled(mode: str, tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return tokens.max(axis=1, where=mask[..., None] > 0, initial=-1e9)
    weights = (
        mask * np.arange(1, mask.shape[1] + 1) if mode in ("weightedmean", "lasttoken") else mask
    )
    if mode == "lasttoken":
        return tokens[np.arange(len(tokens)), weights.argmax(axis=1)]
    total = weights.sum(axis=1, keepdims=True) ** (0.5 if mode == "mean_sqrt_len_tokens" else 1)
    return np.einsum("dtk,dt->dk", tokens, weights) / np.maximum(total, 1e-9)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

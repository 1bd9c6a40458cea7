import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from hbprior import HbpriorWarning
from hbprior.messages import MissingExtraError
from hbprior.text.encoder_files import find, find_network
from hbprior.text.encoder_settings import EncoderSettings, unit
from hbprior.text.reader import Encoders, Text
from hbprior.text.sentence_encoder import SentenceEncoder

TEXTS = ["The rocket reached orbit after a long climb.", "Bake it."]


@pytest.fixture
def folder(encoder, tmp_path):
    """MiniLM's network, under the settings that a test gives."""
    (tmp_path / "tokenizer.json").symlink_to(find(encoder, "tokenizer.json"))
    (tmp_path / "model.onnx").symlink_to(find_network(encoder))

    def with_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content))
        return str(tmp_path)

    return with_files


def modules(*kinds):
    return [{"path": kind, "type": f"sentence_transformers.models.{kind}"} for kind in kinds]


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ("cls", [1, 4]),
        ("max", [3, 4]),
        ("mean", [2, 3]),
        ("weightedmean", [7, 8]),
        ("lasttoken", [3, 2]),
        ("mean mean_sqrt_len_tokens", [2, 3, 4 / 2**0.5, 6 / 2**0.5]),
    ],
)
def test_each_pooling_ignores_padding(modes, expected):
    tokens, mask = np.array([[[1.0, 4], [3, 2], [9, 9]]]), np.array([[1, 1, 0]])
    found = EncoderSettings(8, tuple(modes.split())).pooled(tokens, mask)
    assert found == pytest.approx(unit(np.array([expected])))


def test_a_prompt_and_a_dense_layer_are_followed_except_by_released_files(folder, tmp_path):
    plain = SentenceEncoder(folder({}))
    weights = np.random.default_rng(0).normal(size=(5, 384)).astype(np.float32)
    name = folder(
        {
            "config_sentence_transformers.json": {
                "prompts": {"q": "query: "},
                "default_prompt_name": "q",
            },
            "modules.json": modules("Transformer", "Pooling", "Normalize", "Dense"),
            "Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
        }
    )
    save_file({"linear.weight": weights}, tmp_path / "Dense/model.safetensors")
    expected = unit(np.tanh(plain.encode([f"query: {text}" for text in TEXTS]) @ weights.T))
    now = Encoders.named(name)
    assert Text(encoders=now).read(TEXTS).vectors[1] == pytest.approx(expected, abs=1e-5)
    released = replace(now, probe=plain.fingerprint, follows_settings=False)
    assert Text(encoders=released).read(TEXTS).vectors[1] == pytest.approx(plain.encode(TEXTS))


def test_the_length_may_come_from_the_tokenizer(folder):
    short = SentenceEncoder(folder({"tokenizer_config.json": {"model_max_length": 4}}))
    whole, start = short.encode([TEXTS[0], "The rocket"])
    assert whole == pytest.approx(start, abs=1e-6)


def test_a_step_that_cannot_be_followed_is_named(folder):
    with pytest.warns(HbpriorWarning, match="asks for 'LSTM'"):
        SentenceEncoder(folder({"modules.json": modules("Transformer", "LSTM", "Pooling")}))


def test_a_model_with_no_onnx_file_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    (tmp_path / "modules.json").write_text(json.dumps(modules("Transformer")))
    with pytest.raises(MissingExtraError, match=r"\[sentence-transformers\]"):
        SentenceEncoder(str(tmp_path))


def test_a_long_document_is_the_mean_of_its_passages_except_in_released_files(folder):
    now = Encoders.named(folder({"tokenizer_config.json": {"model_max_length": 6}}))
    passages = ["The rocket reached orbit ", "and we ate"]
    first, second = SentenceEncoder(now.sentence_encoder).encode(passages)
    found = Text(encoders=now).read(["".join(passages), passages[1], ""]).vectors[1]
    expected = unit(np.array([25 * first + 10 * second, second, 0 * first]))
    assert found == pytest.approx(expected, abs=1e-5)
    released = Encoders(now.word_vectors, now.sentence_encoder, now.probe, follows_settings=True)
    [start] = Text(encoders=released).read(["".join(passages)]).vectors[1]
    assert start == pytest.approx(first, abs=1e-5)

"""A tiny encoder, fetched by Hugging Face's own client from a hub that the test serves."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from tokenizers import Tokenizer, models, pre_tokenizers

from hbprior import HbpriorWarning, InputError
from hbprior.text.encoder_settings import unit
from hbprior.text.sentence_encoder import SentenceEncoder

NAME, POOLING = "maker/tiny", "1_Pooling/config.json"
WORDS, PLACES = np.random.default_rng(0).normal(size=(2, 32, 8)).astype(np.float32)
FIRST_TOKEN, MEAN = unit(np.array([WORDS[1] + PLACES[0], (WORDS[1:3] + PLACES[:2]).sum(axis=0)]))
NETWORK = """<ir_version: 8, opset_import: ["": 17]>
tiny (int64[N, T] input_ids, int64[N, T] position_ids) => (float[N, T, 8] tokens) {
    meanings = Gather(words, input_ids)
    positions = Gather(places, position_ids)
    tokens = Add(meanings, positions)
}"""


@pytest.fixture
def files(tmp_path):
    (folder := tmp_path / "served" / "onnx").mkdir(parents=True)
    network = onnx.parser.parse_model(NETWORK)
    network.graph.initializer.extend(
        map(onnx.numpy_helper.from_array, (WORDS, PLACES), ("words", "places"))
    )
    beside = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(network, folder / "model.onnx", **beside)
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return {f"onnx/{path.name}": path.read_bytes() for path in folder.iterdir()} | {
        "tokenizer.json": tokenizer.to_str().encode(),
        POOLING: json.dumps({"pooling_mode_cls_token": True}).encode(),
    }


@pytest.fixture(params=["hub", "mirror"])
def hub(request, files, tmp_path, monkeypatch):
    """`failing` gives a file's status. A mirror's 404 says nothing more."""
    hub = SimpleNamespace(failing={}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.asked.append(file := self.path.split("/", 5)[-1])
            status = hub.failing.get(file, 200 if file in files else 404)
            body = files[file] if status == 200 else b""
            self.send_response(status)
            if status == 200 or (status == 404 and request.param == "hub"):
                self.send_header("X-Repo-Commit", "c" * 40)
                self.send_header("X-Error-Code", "EntryNotFound" * (status == 404))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        server.shutdown()


def encoded():
    return SentenceEncoder(NAME).encode(["a b", "b a b a"])[0]


def test_weights_beside_the_network_are_fetched_and_then_the_cache_is_enough(hub):
    assert encoded() == pytest.approx(FIRST_TOKEN, abs=1e-6)
    hub.asked.clear()
    assert encoded() == pytest.approx(FIRST_TOKEN, abs=1e-6) and hub.asked == []


def test_a_404_means_the_usual_settings_and_tokens_get_their_positions(hub):
    hub.failing[POOLING] = 404
    assert encoded() == pytest.approx(MEAN, abs=1e-6)


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("file", [POOLING, "onnx/model.onnx"])
def test_any_other_failure_stops_the_run_and_is_not_remembered(file, status, hub):
    hub.failing[file] = status
    with pytest.raises(InputError, match=f"Could not fetch {file} .*{status}"):
        encoded()
    hub.failing.clear()
    assert encoded() == pytest.approx(FIRST_TOKEN, abs=1e-6)


def test_offline_a_file_that_was_never_asked_for_is_named(hub, tmp_path, monkeypatch):
    encoded()
    next(tmp_path.glob("cache/*/.no_exist/*/modules.json")).unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.warns(HbpriorWarning, match="no modules.json"):
        assert encoded() == pytest.approx(FIRST_TOKEN, abs=1e-6)


def test_truncate_dim_is_named(hub, files):
    files["config_sentence_transformers.json"] = b'{"truncate_dim": 4}'
    with pytest.warns(HbpriorWarning, match="asks for 'truncate_dim'"):
        encoded()


@pytest.mark.parametrize("name", ["maker/other", "./no/such/folder"])
def test_a_wrong_name_is_not_found(name, hub, files):
    files.clear()
    with pytest.raises(InputError, match="was not found"):
        SentenceEncoder(name)

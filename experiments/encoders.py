"""Our sentence vectors against sentence-transformers' own. It needs the extra of that name."""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from sentence_transformers import SentenceTransformer, models

from experiments.common import MINILM, corpus, publish, run
from hbprior.text.encoder_files import find_network
from hbprior.text.sentence_encoder import SentenceEncoder

OTHERS = "intfloat/e5-small-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _rebuilt(folder: Path) -> str:
    """MiniLM with every kind of setting changed, and an ONNX file, so that our code runs it."""
    network = models.Transformer(MINILM, max_seq_length=48)
    pooling = models.Pooling(384, "mean", include_prompt=False)
    steps = [network, pooling, models.Dense(384, 64), models.Normalize()]
    SentenceTransformer(modules=steps, device="cpu").save(str(folder))
    path, prompt = folder / "config_sentence_transformers.json", {"own": "Classify this: "}
    settings = json.loads(path.read_bytes()) | {"prompts": prompt, "default_prompt_name": "own"}
    path.write_text(json.dumps(settings))
    shutil.copy(find_network(MINILM), folder / "model.onnx")
    return str(folder)


def agreement() -> None:
    texts = [text for name in ("newsgroups", "chinese") for text in corpus(name)["text"][:12]]
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        names = {name: name for name in (MINILM, *OTHERS)} | {
            "MiniLM, rebuilt": _rebuilt(Path(folder))
        }
        for title, name in names.items():
            theirs = SentenceTransformer(name, device="cpu").encode(
                texts, normalize_embeddings=True
            )
            cosines = (SentenceEncoder(name).encode(texts) * theirs).sum(axis=1)
            runner = "ONNX" if find_network(name) else "sentence-transformers"
            lines.append((title, runner, 1 - cosines.min()))
    publish("encoders", pd.DataFrame(lines, columns=["encoder", "run by", "1 - lowest cosine"]))


if __name__ == "__main__":
    run(__doc__, agreement)

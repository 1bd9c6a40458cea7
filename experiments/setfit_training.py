"""Train SetFit with its defaults: `python setfit_training.py REQUEST.json ANSWER.npz`.

It runs in SetFit's own environment, so it imports nothing of hbprior.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer


def train(encoder: str, texts: list[str], labels: list[int], test: list[str]) -> dict:
    """`vectors` holds the tuned encoder's, for the labelled documents and then the test."""
    model = SetFitModel.from_pretrained(encoder, device="cpu")
    started = time.process_time()
    Trainer(model, train_dataset=Dataset.from_dict({"text": texts, "label": labels})).train()
    vectors = model.encode([*texts, *test])
    p = model.model_head.predict_proba(vectors[len(texts) :])
    return {"seconds": time.process_time() - started, "p": p, "vectors": vectors}


if __name__ == "__main__":
    request, answer = sys.argv[1:]
    np.savez(answer, **train(**json.loads(Path(request).read_bytes())))

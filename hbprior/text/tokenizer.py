"""Subword tokenizers, opened the same way on tokenizers 0.x and 1.x."""

import json
from pathlib import Path
from typing import Any


def open_tokenizer(path: Path, max_tokens: int | None = None) -> Any:
    """A tokenizer with `encode_batch` that never pads, and truncates only if asked."""
    from tokenizers import Tokenizer

    truncation = {"max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(path.read_bytes())
    settings |= {"padding": None, "truncation": truncation if max_tokens else None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

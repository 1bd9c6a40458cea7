"""Simulated documents about space, cooking, both or neither, in turn."""

import pandas as pd

from tests import simulated

TAGS = [{"space"}, {"cooking"}, {"space", "cooking"}, set()] * 25
_PARTS = {
    it: simulated.documents(it, per_topic=100)["text"] for it in ("space", "cooking", "music")
}
POOL = pd.Series(
    [" ".join(_PARTS[it][k] for it in sorted(tags) or ["music"]) for k, tags in enumerate(TAGS)]
)

"""Ids that are probably one."""

import pandas as pd
import pytest

from hbprior import HbpriorWarning
from hbprior.features.ids import KnownIds


def test_a_stray_full_stop_is_pointed_out():
    ids = KnownIds(pd.Index(["East", "East.", "1.5", "15", "C", "C++"], dtype=object), "region")
    with pytest.warns(HbpriorWarning, match=r"kept apart: 'East', 'East\.'\. Spell"):
        ids.check_spellings()

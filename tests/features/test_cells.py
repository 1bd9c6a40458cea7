from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hbprior.features.table_layout import learn_layout

COLUMNS = {
    "floats": [0.5, np.nan, 2.0],
    "single floats": np.array([0.1, 7, 2], np.float32),
    "integers with gaps": pd.array([1, None, 3], "Int64"),
    "flags": [True, False, True],
    "decimals": [Decimal("1.5"), Decimal(2), Decimal(4)],
    "waits": pd.to_timedelta([1, 2, None], unit="h"),
    "words": ["a", None, "B "],
    "categories": pd.Categorical([1, 2, None]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_few_rows_are_encoded_as_they_are_among_many(name):
    few = pd.DataFrame({name: COLUMNS[name], "other": [1, 2, 4]})
    many = pd.concat([few] * 100, ignore_index=True)
    layout = learn_layout(many)
    assert layout.encode(few) == pytest.approx(layout.encode(many)[:3], abs=1e-12)

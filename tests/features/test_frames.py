"""Tables from other libraries are matched by name."""

import pandas as pd
import polars
import pyarrow as pa
import pytest

from hbprior import HbpriorWarning, PriorClassifier, generic_prior
from tests.simulated import learn, meetings

FORMS = [
    pa.Table.from_pandas,
    lambda frame: pa.Table.from_pandas(frame).combine_chunks().to_batches()[0],
    polars.from_pandas,
    lambda frame: frame.to_dict("records"),
]
X, Y, TASK = meetings(researchers=4, military=0)
NUMBERS = X[["hours", "attendees", "own_project"]].astype(float)
RENAMED = NUMBERS.rename(columns={"hours": "length"})


@pytest.fixture(scope="module")
def prior():
    return learn((NUMBERS, Y, TASK), method="ensemble")


@pytest.mark.parametrize("form", FORMS)
def test_reordered_columns_change_nothing(form, table_prior):
    assert table_prior.predict_proba(form(X.iloc[:, ::-1])) == pytest.approx(
        table_prior.predict_proba(X)
    )
    model = PriorClassifier().fit(form(NUMBERS), Y)
    assert model.predict_proba(form(NUMBERS.iloc[:, ::-1])) == pytest.approx(
        PriorClassifier().fit(NUMBERS, Y).predict_proba(NUMBERS)
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_prior_learned_from_one_knows_the_names(form, prior):
    learned, expected = learn((form(NUMBERS), Y, TASK), method="ensemble"), prior.predict_proba
    assert learned.predict_proba(NUMBERS.iloc[:, ::-1]) == pytest.approx(expected(NUMBERS))
    with pytest.warns(HbpriorWarning, match="by position"):
        assert learned.predict_proba(RENAMED) == pytest.approx(expected(NUMBERS))


def test_other_names_fall_back_on_positions(prior):
    for model in (prior, PriorClassifier().fit(NUMBERS, Y)):
        with pytest.warns(HbpriorWarning, match="'length'.* by position to 'hours'"):
            found = model.predict_proba(pa.Table.from_pandas(RENAMED))
        assert found == pytest.approx(model.predict_proba(NUMBERS))


def test_positions_never_overrule_a_name(prior):
    with pytest.warns(HbpriorWarning) as caught:
        prior.predict_proba(pa.Table.from_pandas(RENAMED.iloc[:, ::-1]))
    assert "Missing columns" in str(caught[0].message)


def test_a_record_batch_with_dates():
    dated = NUMBERS.assign(day=pd.date_range("2024-01-01", periods=len(X)).date)
    batch = pa.RecordBatch.from_pandas(dated)
    ours, theirs = (learn((rows, Y, TASK), method="ensemble") for rows in (batch, dated))
    assert ours.predict_proba(batch) == pytest.approx(theirs.predict_proba(dated))


def test_one_column_of_documents(topic_task):
    texts, labels = topic_task
    model = PriorClassifier(generic_prior()).fit(pa.table({"body": texts}), labels)
    assert model.predict([{"body": "moon"}, {"body": "oven"}]).tolist() == ["space", "cooking"]

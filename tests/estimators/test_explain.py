import numpy as np
import pytest

from hbprior import GaussianPrior, PriorClassifier
from tests import simulated


def totals(terms, column="contribution"):
    return terms.groupby("row")[column].sum().to_numpy()


def test_a_contribution_is_a_weight_times_a_value():
    model = PriorClassifier(GaussianPrior([1, -1], 1)).fit([[1, 0], [0, 1]], [1, 0])
    terms = model.explain([[2, 3]]).set_index("feature")["contribution"]
    assert terms[["x0", "x1"]].to_numpy() == pytest.approx(model.coef_[0] * [2, 3])


@pytest.mark.parametrize("top", [None, 2])
def test_table_terms_add_up_and_separate_old_from_new(table_prior, person, top):
    X, y = person
    model = PriorClassifier(table_prior).fit(X[:10], y[:10])
    terms, before = model.explain(X, top=top), table_prior.predict_proba(X)
    assert totals(terms) == pytest.approx(model.decision_function(X))
    assert totals(terms, "from_old_tasks") == pytest.approx(np.log(before[:, 1] / before[:, 0]))


def test_text_terms_add_up_and_name_the_telling_words(text_prior, topic_task):
    X, y = topic_task
    model = PriorClassifier(text_prior.adapt(X)).fit(X[:4], y[:4])
    texts = ["People think the rockets and a rocket need garlic", "qzx unheard", *X, *X, *X]
    terms = model.explain(texts)
    assert totals(terms) == pytest.approx(model.decision_function(texts))
    first = terms[terms["row"] == 0].set_index("feature")["contribution"]
    assert first.idxmax() in ("rocket", "rockets") and first.idxmin() == "garlic"


def test_shared_text_labels_credit_the_old_tasks_phrases(review_prior):
    new = simulated.reviews("space", seed=3)
    model = PriorClassifier(review_prior.adapt(new["text"])).fit(new["text"][:6], new["label"][:6])
    assert totals(model.explain(new["text"])) == pytest.approx(model.decision_function(new["text"]))
    assert model.explain(["not nice"]).set_index("feature").loc["not nice", "from_old_tasks"] < -0.5


def test_many_classes_are_explained_toward_the_likeliest(text_prior):
    rows = simulated.documents("space", "cooking", "law", per_topic=20)
    model = PriorClassifier(text_prior.adapt(rows["text"])).fit(rows["text"][:6], rows["label"][:6])
    terms = model.explain(rows["text"])
    assert totals(terms) == pytest.approx(model.decision_function(rows["text"]).max(axis=1))
    assert terms.groupby("row")["toward"].first().tolist() == model.predict(rows["text"]).tolist()

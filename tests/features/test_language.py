import pandas as pd
import pytest

import hbprior
from hbprior import HbpriorWarning
from hbprior.text.language import check_english
from hbprior.text.vocabulary import ENGLISH, Bag
from tests.simulated import FILLER

SENTENCES = {
    "German": "Meine Rechnung ist seit gestern falsch, bitte erstatten Sie mir den Betrag",
    "French": "Ma facture est fausse depuis hier, merci de me rembourser rapidement le montant",
    "Spanish": "Mi factura está equivocada desde ayer, quiero que me devuelvan el importe",
    "Russian": "Мой счёт со вчерашнего дня неверен, пожалуйста верните мне эти деньги",
    "Japanese": "昨日から請求書の金額が間違っているので返金してください",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_another_language_is_noticed_and_an_encoder_named(language):
    with pytest.warns(HbpriorWarning, match="not look like English.*multilingual-MiniLM"):
        hbprior.generic_prior().adapt([f"{SENTENCES[language]} {k}" for k in range(20)])


def test_english_of_any_kind_draws_no_warning(data, recwarn):
    check_english(Bag.of([FILLER] * 20, ENGLISH.words_in))
    for name in ("assistant", "banking77", "dmoz", "questions", "screening", "sms", "tweets"):
        texts = pd.read_parquet(data / f"text/{name}.parquet")["text"]
        for seed in range(20):
            check_english(Bag.of(texts.sample(30, random_state=seed), ENGLISH.words_in))
    assert not recwarn.list


def test_text_without_spaces_is_learned_from_its_characters(data):
    rows = pd.read_parquet(data / "text/chinese.parquet")
    rows = rows[rows["label"].isin(rows["label"].unique()[:2])].sample(400, random_state=0)
    with pytest.warns(HbpriorWarning, match="not look like English"):
        prior = hbprior.generic_prior().adapt(rows["text"])
    model = hbprior.PriorClassifier(prior).fit(rows["text"][:30], rows["label"][:30])
    assert model.score(rows["text"][30:], rows["label"][30:]) > 0.75

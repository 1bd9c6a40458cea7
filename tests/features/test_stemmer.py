import numpy as np
from nltk.stem import PorterStemmer

from hbprior.text.stemmer import stem


def disagreements(words):
    oracle = PorterStemmer()
    return [word for word in words if stem(word) != oracle.stem(word, to_lowercase=False)]


def test_made_up_words_are_stemmed_as_by_nltk():
    pieces = "a e y yy ll b t s ss w x é ies ied eed ed ing alli logi ion sion ate iz ational ness"
    drawn = np.random.default_rng(0).choice([*pieces.split(), *[""] * 10], (30_000, 5))
    assert not disagreements(["dying", "skies", "innings", *map("".join, drawn)])


def test_english_words_are_stemmed_as_by_nltk(with_wordnet):
    from nltk.corpus import wordnet

    words = [word for word in wordnet.words() if word.isalpha()][::5]
    assert not disagreements(word + end for word in words for end in ("", "s", "ed", "ing", "ly"))

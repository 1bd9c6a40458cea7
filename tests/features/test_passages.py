import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbprior.text.passages import MOST_PASSAGES, passages_of


def at_most(n_words):
    return lambda text: len(text.split()) <= n_words


@pytest.mark.parametrize("text", ["", "  ", "one two three"])
def test_a_text_that_fits_is_left_whole(text):
    assert passages_of(text, at_most(3), 100) == [text]


def test_passages_are_as_long_as_fits_and_end_between_words():
    assert passages_of("a b c d e", at_most(2), 100) == ["a b ", "c d ", "e"]
    found = passages_of("one two three four", lambda text: len(text) <= 10, 100)
    assert found == ["one two ", "three four"]


def test_a_script_without_spaces_is_cut_anywhere():
    assert passages_of("火箭进入轨道了", lambda text: len(text) <= 3, 100) == [
        "火箭进",
        "入轨道",
        "了",
    ]


@given(st.text("ab \n火", max_size=MOST_PASSAGES), st.integers(1, 5), st.integers(1, 20))
def test_nothing_is_lost_and_every_passage_fits(text, n_words, longest):
    found = passages_of(text, at_most(n_words), longest)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(map(at_most(n_words), found))


def test_a_huge_document_is_sampled_from_start_to_end():
    found = passages_of(" ".join(f"{k:05}" for k in range(64_000)), at_most(10), 1000)
    assert [int(each.split()[-1]) // 1000 for each in found] == [*range(MOST_PASSAGES)]

import numpy as np
import pytest

from hbprior import HbpriorWarning, InputError
from hbprior.data.gathering import gather_tasks
from hbprior.text.vocabulary import ENGLISH, Bag, Vocabulary
from tests.simulated import learn, logistic_tasks

X = np.arange(8.0)[:, None]
TASK = list("aaaabbbb")


def test_how_labels_relate_is_inferred_from_their_values():
    assert gather_tasks(X, [True, False] * 4, TASK).schema.classes == (False, True)
    assert not gather_tasks(X, list("ppqqrrss"), TASK).schema.shared
    assert not gather_tasks(X, [0, 1] * 4, TASK, labels="own").schema.shared


def test_a_corpus_is_paired_into_tasks():
    tasks = gather_tasks(X, list("ppqqrrss"))
    assert sorted(" vs ".join(tasks.names).split(" vs ")) == list("pqrs")
    assert [tasks.y[rows].tolist() for rows in tasks.members] == [[0, 0, 1, 1]] * 2


def test_a_graded_label_is_merged():
    tasks = gather_tasks(X, [0, 1, 2, None] * 2, TASK, positive=[1, 2])
    assert tasks.y.tolist() == [0, 1, 1] * 2
    assert tasks.schema.class_of[2] == "yes"


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        ([0, 1] * 4, ["a"] * 8, "1 old task.*at least two"),
        ([0, 1, 2, 1] * 2, TASK, "3 values.*--positive"),
        ([1] * 8, TASK, "both classes"),
        ([0, 1] * 4, [None, *TASK[1:]], "task is missing"),
        ([0, 1], TASK, "X has 8 rows"),
        ([0, "no"] * 4, TASK, "mixes text and numbers"),
    ],
)
def test_bad_tasks_are_explained(y, task, message):
    with pytest.raises(InputError, match=message):
        gather_tasks(X, y, task)


def test_unrelated_tasks_coded_alike_draw_a_warning():
    weights = np.outer([1, -1] * 5, [2.0, 1, -1, 0])
    with pytest.warns(HbpriorWarning, match="disagree in sign"):
        learn(logistic_tasks(weights, 80), method="ensemble")


def test_words_of_any_script_are_found():
    words = ["ракета", "café", "42", "हिन्दी", "月面", "面着"]
    assert ENGLISH.words_in("Ракета, CAFÉ 42 हिन्दी 月面着") == words


def test_stems_merge_forms_and_show_the_commonest():
    bag = Bag.of(["The batteries", "batteries and a battery", ""], ENGLISH.words_in)
    vocabulary = Vocabulary.of(bag, ENGLISH)
    assert (vocabulary.stems, vocabulary.words) == (("batteri",), ("batteries",))
    assert vocabulary.presence(bag).toarray().tolist() == [[1], [1], [0]]

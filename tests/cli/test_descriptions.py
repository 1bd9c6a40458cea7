import pytest

from tests import simulated
from tests.cli.running import run, table

FIT = "fit docs.csv --prior generic -o model "


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = simulated.documents("space", "cooking", "law", per_topic=30)
    rows[["text"]].to_csv("docs.csv", index=False)
    return rows["label"]


def test_descriptions_stand_in_for_labels(truth):
    run(FIT + "--describe 'space=stars, planets' --describe other= --prevalence space=0.33")
    found = table(run("predict model docs.csv"))
    assert (found["prediction"] == truth.where(truth == "space", "other")).mean() > 0.9
    assert found["p_space"].mean() == pytest.approx(0.33, abs=0.01)


def test_a_prevalence_names_a_class_that_is_a_number(truth):
    rows = simulated.documents("space", "cooking", per_topic=2)
    rows.assign(label=[0, 1] * 2).to_csv("few.csv", index=False)
    run("fit few.csv docs.csv --prior generic -o model --prevalence 1=0.3")
    assert table(run("predict model docs.csv"))["p_1"].mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--describe space", "once for each class"),
        ("--describe a=x --describe a=y", "once for each class"),
        ("--describe a=x --describe b=y --prevalence a=rare", "as in spam=0.05"),
        ("--describe a=x", "Only 1 class"),
        ("--prevalence a=0.1", "No row has a label"),
    ],
)
def test_bad_flags_are_named(flags, said):
    assert said in run(FIT + flags, status=2).stderr

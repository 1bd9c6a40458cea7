import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import hbprior
from tests import simulated
from tests.cli.running import run, table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, table_prior, person):
    monkeypatch.chdir(tmp_path)
    hbprior.simulate_meetings().to_csv("old.csv", index=False)
    person[0].assign(label=person[1][:6]).to_csv("new.csv", index=False)
    table_prior.save("prior.hbp")


def test_the_commands_give_what_the_library_does(table_prior, person):
    assert "share the labels" in run("learn old.csv -o learned.hbp").stderr
    run("fit new.csv --prior learned.hbp -o model.hbp")
    found = table(run("predict model.hbp -", input=Path("new.csv").read_text()))
    X, y = person
    assert list(found) == [*X, "label", "prediction", "p_no", "p_yes"]
    expected = hbprior.PriorClassifier(table_prior).fit(X[:6], y[:6]).predict_proba(X)
    assert found[["p_no", "p_yes"]].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert (
        table(run("predict model.hbp new.csv --explain"))["explanation"]
        .str.contains("calendar_conflict")
        .any()
    )


def test_json_for_scripts():
    assert json.loads(run("inspect prior.hbp --json").stdout)["old_tasks"] == 21
    found = json.loads(
        run("evaluate old.csv --json --method ensemble --size 2 --folds 2 --episodes 21").stdout
    )
    assert found["method"] == "ensemble" and len(found["curves"]) == 12


def test_column_names_and_graded_labels_are_remembered():
    rows = pd.read_csv("old.csv").rename(columns={"task": "who", "label": "grade"})
    rows["grade"] = (rows["grade"] == "yes") * (1 + rows.index % 2)
    rows.to_csv("graded.csv", index=False)
    rows[:5].to_csv("few.csv", index=False)
    run("learn graded.csv -o p --task who --label grade --positive 1 --positive 2")
    run("fit few.csv --prior p -o m")
    assert list(table(run("predict m few.csv")))[-2:] == ["p_no", "p_yes"]


def test_suggested_rows_can_be_filled_in_and_fitted_with_three_classes():
    rows = simulated.documents("space", "cooking", "law")
    rows[["text"]].assign(id=[f"{n:04}" for n in rows.index]).to_csv("docs.csv", index=False)
    run("suggest generic docs.csv -n 9 -o ask.csv")
    asked = pd.read_csv("ask.csv", dtype=str)
    assert len(asked) == 9 and asked["label"].isna().all() and asked["id"].str.len().eq(4).all()
    asked.assign(label=rows["label"][asked["id"].astype(int)].to_numpy()).to_csv(
        "ask.csv", index=False
    )
    run("fit ask.csv docs.csv --prior generic -o model.hbp")
    assert (table(run("predict model.hbp docs.csv"))["prediction"] == rows["label"]).mean() > 0.9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn old.csv -o out --label verdict", "no column 'verdict'"),
        ("learn absent.csv -o out", "Check the path"),
        ("learn new.csv -o out", "1 old task"),
        ("learn old.csv -o out --method magic", "Choose from"),
        ("learn old.csv -o out --encoder x", "no use for --encoder"),
        ("learn old.csv -o old.csv", "also an input"),
        ("fit new.csv --prior old.csv -o out", "not an hbprior file"),
        ("fit new.csv --prior prior.hbp -o out --label sender", "not among the known"),
        ("fit new.csv --prior generic -o out", "--text"),
        ("fit new.csv --prior english -o out", "or say 'generic'"),
        ("predict generic new.csv --text sender -o out", "fit first"),
        ("predict prior.hbp new.csv -o absent/out", "folder that exists"),
    ],
)
def test_bad_input_exits_2_with_a_remedy_and_keeps_the_output(line, message):
    Path("out").write_text("earlier")
    result = run(line, status=2)
    assert message in result.stderr and not result.stdout
    assert Path("out").read_text() == "earlier"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["many", "label"])
def test_a_demo_shows_a_gain_on_a_narrow_page_and_can_be_run_again(kind):
    first, again = (run(f"demo {kind}") for _ in range(2))
    ours, alone = map(int, re.findall(r"(\d+)%", first.stdout)[:2])
    assert ours > max(alone, 70) and again.stdout == first.stdout
    assert max(map(len, first.output.splitlines())) <= 100


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_help_loads_nothing_heavy():
    done = python("import sys, hbprior.cli; print({'jax', 'pandas', 'numpy'} & set(sys.modules))")
    assert done.stdout == "set()\n"


def test_sample_without_its_extra_says_how_to_install_it():
    blocked = "import sys; sys.modules['numpyro'] = None; from hbprior.cli import app"
    done = python(f"{blocked}; app(['sample', 'old.csv', '-o', 'out'])")
    assert done.returncode == 2 and "[mcmc]" in done.stderr

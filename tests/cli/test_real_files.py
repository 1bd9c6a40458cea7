"""Real files, unedited, with flags only."""

import json
import shlex

import pandas as pd
import pytest

from tests.cli.running import run, table

GRADED = "--positive 1,2,3,4"
AS_SAVED = {
    "Speed Dating Data.csv": "--task iid --label dec --features attr,sinc,intel,fun,like,income",
    "heart_disease_uci.csv": (
        f"--task dataset_location --label heart_disease_status --ignore id {GRADED}"
    ),
    "processed.*.data": f"--label target {GRADED}",
}


@pytest.mark.parametrize("pattern", AS_SAVED)
def test_files_as_saved_go_through_learn_and_evaluate(data, tmp_path, pattern):
    given = f"{shlex.join(map(str, sorted(data.glob(f'as-saved/{pattern}'))))} {AS_SAVED[pattern]}"
    assert "share the labels" in run(f"learn {given} -o {tmp_path}/prior").stderr
    found = json.loads(run(f"evaluate {given} --size 2 --folds 4 --json").stdout)
    auc = pd.DataFrame(found["curves"]).set_index(["model", "n_labels"])["auc"]
    assert auc["prior", 2] > max(0.7, auc["alone", 2])


def test_the_main_job_with_one_person_held_out(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(data / "tables" / "speeddating.csv")
    is_new = rows["task"] == rows["task"].value_counts().sort_index().idxmax()
    for name, part in {
        "old": rows[~is_new],
        "few": rows[is_new][:6],
        "rest": rows[is_new][6:],
    }.items():
        part.to_csv(name, index=False)
    run("learn old -o prior")
    run("fit few --prior prior -o model")
    found = table(run("predict model rest"))
    assert (found["prediction"] == found["label"]).mean() > 0.6

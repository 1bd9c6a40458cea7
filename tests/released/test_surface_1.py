"""Every public name, argument and flag of the first release, called as its manual describes.

Programs rely on all of it, so this file is never edited to make a change pass.
"""

import io
import json
import logging
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from typer.testing import CliRunner

import hbprior
from hbprior import hierarchical
from hbprior.cli import app
from tests import simulated

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")

ROWS = hbprior.simulate_meetings(researchers=5, military=1, invitations=40, random_state=1)
X, Y, TASK = ROWS[["calendar_conflict", "own_project", "hours"]], ROWS["label"], ROWS["task"]
OLD = simulated.documents("hockey", "medicine", "music", "finance", per_topic=30)
NEW = simulated.documents("space", "cooking", per_topic=20)
RELATION = {"task": TASK, "labels": "shared", "positive": "yes", "random_state": 1}
SHORT = {"chains": 2, "warmup": 20, "draws": 20, "target_accept": 0.8, "random_state": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def prior():
    method = hbprior.EmpiricalBayes(most_clusters=1, guard=0.1, keep_tasks=True, effort=2.0)
    return hbprior.learn_prior(X=X, y=Y, method=method, n_jobs=1, **RELATION)


def test_a_prior(prior):
    assert isinstance(prior, hbprior.Prior) and prior.adapt(X=X) is prior
    assert prior.classes_.tolist() == ["no", "yes"] and prior.feature_names == list(X)
    assert prior.predict_proba(X=X).shape == (240, 2)
    assert list(prior.effects())[:5] == ["feature", "mean", "spread", "same_sign", "pattern"]
    assert list(prior.covariance(n_labels=4)) == list(X)
    summary = prior.summary()
    facts = {"method": "empirical-bayes", "old_tasks": 6, "old_rows": 240, "labels": "shared"}
    assert summary.facts.items() >= (facts | {"classes": ["no", "yes"], "clusters": 1}).items()
    assert {"cluster_shares", "factors", "shrinkage_in_tasks"} <= set(summary.facts)
    assert {"effects", "members"} <= set(summary.tables) & set(summary.to_dict())
    assert "hours" in str(prior)
    prior.save(path="prior")
    assert hbprior.load(path=Path("prior")).feature_names == list(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, np.ndarray.tolist])
@pytest.mark.parametrize("method", ["auto", "empirical-bayes", "ensemble", hbprior.Ensemble()])
def test_table_methods_and_forms(method, form):
    rows = form(X.to_numpy(dtype=float))
    prior = hbprior.learn_prior(rows, Y == "yes", task=pd.factorize(TASK)[0], method=method)
    assert prior.classes_.tolist() == [False, True] and prior.feature_names == ["x0", "x1", "x2"]
    assert (prior.predict_proba(rows).argmax(axis=1) == (Y == "yes")).mean() > 0.6


PAIRS = {"n_pairs": 50, "subproblem_words": 3, "vocabularies": 2, "training_sets": 2, "scale": 1.0}
WORDS = ["puck", "goal", "doctor", "nurse", "guitar", "bank", "moon", "oven"]


@pytest.mark.parametrize(
    "method",
    [
        "blocks",
        hbprior.Blocks(encoder=None),
        hbprior.PairCovariance(background=list(NEW["text"]), vocabulary_size=30, **PAIRS),
        hbprior.PairCovariance(
            vocabulary=WORDS, pair_features=np.eye(8), psd_weight=2.0, diagonal=True, **PAIRS
        ),
    ],
)
def test_text_methods(method):
    prior = hbprior.learn_prior(list(OLD["text"]), OLD["label"], method=method)
    assert prior.classes_ is None and "psi" in prior.summary().tables
    model = hbprior.PriorClassifier(prior.adapt(NEW["text"])).fit(NEW["text"], NEW["label"])
    assert model.predict(["moon", "oven"]).tolist() == ["space", "cooking"]


def test_ready_made_priors():
    labels = [*NEW["label"][:2], *[None] * 38]
    model = hbprior.PriorClassifier(hbprior.generic_prior()).fit(NEW["text"], labels)
    assert model.score(NEW["text"], NEW["label"]) > 0.9
    stated = hbprior.GaussianPrior(
        mean=[1, 0],
        covariance=[1, 2],
        feature_names=["a", "b"],
        intercept_mean=-1,
        intercept_variance=4,
        factor=[[1], [1]],
    )
    assert isinstance(stated, hbprior.Prior) and isinstance(stated, hbprior.GaussianPrior)
    assert stated.covariance().to_numpy() == pytest.approx(np.array([[2, 1], [1, 3]]))
    assert stated.predict_proba(pd.DataFrame({"b": [5], "a": [1]}))[0] == pytest.approx(0.5)
    stated.save("stated")
    assert isinstance(hbprior.load("stated"), hbprior.GaussianPrior)


def test_the_classifier(prior):
    model = hbprior.PriorClassifier(prior=prior, classes=["no", "yes"])
    assert model.fit(X=X[:4], y=Y[:4], sample_weight=[1, 2, 1, 1]) is model
    assert model.partial_fit(X[4:6], Y[4:6], ["no", "yes"], sample_weight=[1, 1]) is model
    p = model.predict_proba(X=X)
    assert model.predict_log_proba(X=X) == pytest.approx(np.log(p))
    assert model.decision_function(X=X) == pytest.approx(np.log(p[:, 1] / p[:, 0]))
    assert model.score(X, Y) == (model.predict(X=X) == Y).mean()
    assert model.predict_interval(X=X, level=0.5).shape == (240, 2)
    parts = ["contribution", "from_old_tasks", "from_new_labels"]
    assert list(model.explain(X=X, top=2)) == ["row", "toward", "feature", *parts]
    assert list(model.similar_tasks()) == ["task", "cluster", "resemblance"]
    assert model.coef_.shape == (1, 3) and model.intercept_.shape == (1,)
    assert model.classes_.tolist() == ["no", "yes"] and model.feature_names_.tolist() == list(X)
    assert model.prior_ is prior and model.converged_ and model.n_features_in_ == 3
    assert model.log_evidence_ < 0 < model.conflict_ < 1
    summary = model.summary()
    assert {"labels_per_class", "converged", "chance_unlike_old_tasks"} <= set(summary.facts)
    assert list(summary.tables["weights"]) == ["feature", "toward", "weight"]
    model.save(path="model")
    assert hbprior.load("model").predict_proba(X) == pytest.approx(p)
    for asked in (model, prior):
        assert len(set(hbprior.suggest(model=asked, X=X, n=3, random_state=1))) == 3
    plain = hbprior.PriorClassifier().fit(X, np.arange(240) % 3)
    assert plain.coef_.shape == (3, 3) and plain.predict_interval(X).shape == (240, 3, 2)


def test_evaluation():
    design = {"sizes": [2, 4], "folds": 2, "episodes": 6, "n_jobs": 1}
    result = hbprior.evaluate(X=X, y=Y, method="ensemble", **design, **RELATION)
    assert isinstance(result, hbprior.Evaluation) and isinstance(result.prior, hbprior.Prior)
    assert set(result.curves["model"]) >= {"prior", "alone", "pooled", "shrunk"}
    metrics = {"log_loss", "error", "auc"}
    assert set(result.curves) >= {"n_labels", "n_tasks", "log_loss_low", "auc_high", *metrics}
    assert set(result.scores) >= {"model", "n_labels", "task", *metrics}
    assert set(result.comparisons) >= {"baseline", "metric", "difference", "low", "high", "p_value"}
    assert set(result.calibration) >= {"n_labels", "predicted", "observed", "count"}
    for kind in (*metrics, "calibration", "tasks", "prior"):
        ax = Figure().subplots()
        assert result.plot(kind=kind, ax=ax) is ax.figure
    result.report(path="page")
    assert result.verdict.split(".")[0] in Path("page").read_text("utf-8")
    assert result.to_dict()["verdict"] == result.verdict == result.summary().title


@pytest.mark.slow
def test_full_bayes(prior):
    size = {"model": "ensemble", "words": 10, "rows_per_task": 20}
    posterior = hierarchical.sample(
        X=X, y=Y, most_tasks=4, pool=None, folds=0, n_jobs=1, **size, **RELATION | SHORT
    )
    assert isinstance(posterior, hierarchical.Posterior) and posterior.seconds > 0
    assert posterior.idata.posterior["mu"].shape == (2, 20, 4)
    assert set(posterior.alternatives) == {"hierarchical", "no pooling", "complete pooling"}
    assert {"name", "r_hat", "bulk_ess", "tail_ess"} <= set(posterior.diagnostics)
    assert posterior.divergences == posterior.summary().facts["divergences"]
    assert posterior.troubles[0] in posterior.verdict
    assert posterior.point_prior.feature_names == posterior.to_prior().feature_names == list(X)
    assert {"kind", "name", "point", "posterior", "low", "high"} <= set(posterior.compare())
    posterior.save(folder="out"), posterior.report(path="page")
    assert len(list(Path("out").iterdir())) == 4 and Path("page").exists()

    model = hbprior.PriorClassifier(prior).fit(X[:4], Y[:4])
    assert hierarchical.sample_weights(model=model, **SHORT).posterior["weights"].shape == (
        2,
        20,
        4,
    )

    from numpyro.handlers import seed, trace

    table = hierarchical.model_arguments(X=X, y=Y, **size, **RELATION)
    text = hierarchical.model_arguments(OLD["text"], OLD["label"], model="covariance", words=6)
    assert set(table) == {"X", "task", "y", "n_tasks", "shared"}
    assert set(text) == {"X", "task", "y", "n_tasks", "basis"}
    assert {"mu", "sigma", "y"} <= set(
        trace(seed(hierarchical.ensemble_model, 0)).get_trace(**table)
    )
    assert {"phi", "q", "y"} <= set(trace(seed(hierarchical.covariance_model, 0)).get_trace(**text))


def test_files_and_messages(prior, caplog):
    rows = ROWS.rename(columns={"task": "who", "label": "said"})
    rows.to_csv("rows", sep=";", decimal=",", encoding="cp1252", index=False)
    form = hbprior.FileFormat(encoding="cp1252", separator=";", decimal=",", sheet=None)
    columns = {"features": ["hours", "attendees", "sender"], "ignore": ["sender"], "text": None}
    found = hbprior.read_tasks(
        "rows", task="who", label="said", categories=["attendees"], file_format=form, **columns
    )
    assert list(found.X) == ["hours", "attendees"] and found.X["attendees"].dtype == "category"
    assert (found.y.tolist(), found.task.tolist()) == (Y.tolist(), TASK.tolist())
    rows, y, cells = hbprior.read_rows(
        "rows", model=prior, label="said", text=None, classes=["no"], file_format=form
    )
    assert (rows["hours"].tolist(), y.tolist()) == (X["hours"].tolist(), Y.tolist())
    assert cells["who"].tolist() == TASK.tolist()
    with pytest.raises(hbprior.InputError) as caught:
        hbprior.load("rows")
    assert isinstance(caught.value, ValueError) and hbprior.__version__
    with pytest.warns(hbprior.HbpriorWarning):
        prior.predict_proba(X[["hours"]])
    with caplog.at_level(logging.INFO, "hbprior"):
        hbprior.learn_prior(X, Y, task=TASK, method="ensemble")
    assert "share the labels" in caplog.text


def run(line, **options):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


FORMAT = "--encoding utf-8 --separator , --decimal . --sheet rows"
TABLE = (
    "--task who --label said --features hours,own_project --features sender --ignore sender "
    f"--category hours --positive yes --labels shared --seed 1 --jobs 1 {FORMAT}"
)
SAMPLER = "--chains 1 --warmup 20 --draws 20 --target-accept 0.8 --folds 0 --rows-per-task 20"


@pytest.mark.slow
def test_the_commands_on_a_table():
    ROWS.rename(columns={"task": "who", "label": "said"}).to_excel(
        "old.xlsx", sheet_name="rows", index=False
    )
    ROWS[:5].to_csv("new.csv", index=False)
    run(f"learn old.xlsx --output prior {TABLE} --method empirical-bayes --keep-tasks")
    run(f"fit new.csv --prior prior --output model --label label --classes no,yes {FORMAT}")
    for source in ("model", "prior"):
        found = run(f"predict {source} - --label label {FORMAT}", input=Path("new.csv").read_text())
        assert list(pd.read_csv(io.StringIO(found))) == [*ROWS, "prediction", "p_no", "p_yes"]
        run(f"suggest {source} new.csv -n 2 --output ask-{source} --seed 1 --label label {FORMAT}")
        assert pd.read_csv(f"ask-{source}")["label"].isna().tolist() == [True, True]
        assert json.loads(run(f"inspect {source} --json"))["old_tasks"] == 6
    run("predict model new.csv --explain --output out")
    assert list(pd.read_csv("out"))[-3:] == ["explanation", "from_old_tasks", "from_new_labels"]
    design = "--size 2 --size 4 --folds 2 --episodes 6 --report page --json"
    found = run(f"evaluate old.xlsx {TABLE} --method empirical-bayes --keep-tasks {design}")
    assert json.loads(found)["held_out_tasks"] == 6 and Path("page").exists()
    run(f"sample old.xlsx --output drawn {TABLE} --model ensemble --most-tasks 3 {SAMPLER}")
    assert "hierarchical" in run("inspect drawn/prior.hbp")


@pytest.mark.slow
def test_the_commands_on_text():
    simulated.old_documents().rename(columns={"text": "body"}).to_csv("old.csv", index=False)
    NEW.rename(columns={"text": "title"}).assign(id=1).to_csv("new.csv", index=False)
    run("learn old.csv -o prior --text body --method pair-covariance --background new.csv")
    for prior in ("prior", "generic"):
        run(f"fit new.csv --prior {prior} -o model --text title --classes space --classes cooking")
        found = pd.read_csv(io.StringIO(run("predict model new.csv --text title")))
        assert (found["prediction"] == found["label"]).mean() > 0.9
    assert len(run("suggest generic new.csv --text title").splitlines()) == 11
    run(f"sample old.csv -o drawn --text body --words 12 --pool new.csv --jobs 1 {SAMPLER}")
    assert Path("drawn/posterior.nc").exists()


def test_the_encoder_flag(encoder):
    simulated.old_documents().to_csv("old.csv", index=False)
    run(f"learn old.csv -o prior --encoder {encoder}")
    assert json.loads(run("inspect prior --json"))["encoder"] == encoder


@pytest.mark.slow
def test_help_and_the_demo():
    assert hbprior.__version__ in run("--version") and "learn" in run("-h")
    flags = run("evaluate --help")
    assert all(flag in flags for flag in ("--text", "--encoder", "--background"))
    assert "text" in run("demo --help") and "unseen rows" in run("demo table --output shown")


@pytest.mark.parametrize("n_seen", [3, 2, 1])
@pytest.mark.parametrize(
    "classes", [[1, 2, 3], [0, 10, 9], ["a", "b", "c"], ["1", "2", "other"], ["01", "02", "03"]]
)
def test_classes_need_not_have_a_label_yet(classes, n_seen):
    texts, y = NEW["text"][:6], (classes[:n_seen] * 6)[:6]
    pd.DataFrame({"text": texts, "label": y}).to_csv("new.csv", index=False)
    model = hbprior.PriorClassifier(hbprior.generic_prior(), classes=classes).fit(texts, y)
    assert model.classes_.tolist() == sorted(classes)
    for joint in (",", " --classes "):
        run(f"fit new.csv --prior generic -o model --classes {joint.join(map(str, classes))}")
        assert hbprior.load("model").classes_.tolist() == sorted(classes)
        assert hbprior.load("model").predict_proba(texts) == pytest.approx(
            model.predict_proba(texts)
        )

"""Marx et al. (2005), Figure 1: on simulated people, and on the four real tables.

Each task in turn is new and all others are old. The baseline is the new task alone under N(0, 1).
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from experiments.common import TABLES, is_foliated, publish, table
from hbprior import Ensemble, simulate_meetings
from hbprior.data.gathering import gather_tasks
from hbprior.data.tasks import Tasks
from hbprior.evaluation.curves import learning_curves, paired_tests
from hbprior.evaluation.episodes import capacities, choose_sizes, draw_trial
from hbprior.evaluation.scoring import measure, prior_logits
from hbprior.latent.belief import Fixed
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.report import figures
from hbprior.report.style import panels

EPISODES = 500


def transfer(tasks: Tasks, source: np.ndarray | None = None) -> pd.DataFrame:
    """From the tasks where `source` holds to the others, or from all but one to that one."""
    sizes, rng = [size for size in choose_sizes(tasks, None) if size], np.random.default_rng(0)
    is_new = capacities(tasks) >= max(sizes)
    targets, scores = np.flatnonzero(is_new if source is None else is_new & ~source), []
    for target in targets:
        old = np.flatnonzero(np.arange(len(tasks)) != target if source is None else source)
        prior = Ensemble().learn(tasks.subset(old), rng, None)
        standard = Mixture.of(Gaussian.diagonal(np.ones(prior.layout.width)))
        trial = draw_trial(tasks, target, max(sizes), -(-EPISODES // len(targets)), rng)
        for name, each in {"prior": prior, "alone": replace(prior, belief=Fixed(standard))}.items():
            logits = prior_logits(each, tasks, trial, sizes)
            scores.append(measure(tasks, [trial], sizes, [logits]).assign(model=name))
    return pd.concat(scores)


def draw(name: str, settings: dict[str, tuple], columns: int) -> None:
    figure, axes = panels(
        len(settings) // columns, columns, 4.2 * columns, 3.5 * len(settings) / columns
    )
    results, tables = Parallel(2)(delayed(transfer)(*each) for each in settings.values()), []
    for ax, title, scores in zip(axes, settings, results, strict=True):
        figures.learning_curves(curves := learning_curves(scores), "error", ax=ax)
        ax.set_title(title, fontsize=10)
        tests = paired_tests(scores, "prior").query("metric == 'error'").set_index("n_labels")
        errors = curves.pivot(index="n_labels", columns="model", values="error")
        tables.append(errors.assign(p_value=tests["p_value"]).reset_index().assign(panel=title))
    publish(name, figure)
    publish(name, pd.concat(tables)[["panel", "n_labels", "alone", "prior", "p_value"]])


def simulated() -> None:
    rows = simulate_meetings()
    tasks = gather_tasks(rows.drop(columns=["task", "label"]), rows["label"], rows["task"])
    military = np.char.startswith(tasks.names, "military")
    settings = {
        "A. Simulated: from all others": (tasks,),
        "B. Simulated: military to researchers": (tasks, military),
        "C. Simulated: researchers to military": (tasks, ~military),
    }
    draw("marx-simulated", settings, 3)


def real() -> None:
    tasks = {name: gather_tasks(*table(name)) for name in TABLES}
    foliated = is_foliated(tasks["landmine"].names)
    settings = {name: (each,) for name, each in tasks.items()} | {
        "landmine: foliated to desert": (tasks["landmine"], foliated),
        "landmine: desert to foliated": (tasks["landmine"], ~foliated),
    }
    draw("marx-real", settings, 3)

"""The commands that read old tasks: learn, evaluate and sample."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

import hbprior
from hbprior.cli.old_input import Input, old_input
from hbprior.cli.options import Jobs, Json, flags
from hbprior.cli.outputs import check_output, keep_labels
from hbprior.cli.terminal import show
from hbprior.messages import InputError, say, wrapped


class Choice(NamedTuple):
    """A method's name, and the settings that flags gave it."""

    name: str
    settings: dict[str, Any]
    background: str | None

    def for_rows(self, X: Any, source: Input) -> Any:
        from hbprior.estimators.methods import method_named
        from hbprior.features.inputs import as_features

        if not self.settings:
            return self.name
        has_effects = source.column_roles.has_effects
        method: Any = method_named(self.name, as_features(X), has_effects=has_effects)
        for setting in self.settings.keys() - {field.name for field in dataclasses.fields(method)}:
            flag = "no-trees" if setting == "trees" else setting.replace("_", "-")
            raise InputError(
                f"The method {method.name!r} has no use for --{flag}. Leave "
                "that flag out, or choose another --method."
            )
        return method(**self.settings)


def method_choice(
    method: Annotated[
        str, Option(help="auto, empirical-bayes, ensemble, blocks or pair-covariance.")
    ] = "auto",
    encoder: Annotated[
        str | None, Option(help="For blocks: a sentence encoder's Hugging Face name or folder.")
    ] = None,
    background: Annotated[
        str | None, Option(metavar="FILE", help="For pair-covariance: text to count word pairs in.")
    ] = None,
    keep_tasks: Annotated[
        bool, Option("--keep-tasks", help="For empirical-bayes: keep each task's name and weights.")
    ] = False,
    no_trees: Annotated[
        bool, Option("--no-trees", help="For empirical-bayes: keep the model linear.")
    ] = False,
) -> Choice:
    from hbprior.files.reading import read_documents

    documents = list(read_documents(background)) if background else None
    settings = {"encoder": encoder, "background": documents, "keep_tasks": keep_tasks}
    given = {name: value for name, value in settings.items() if value}
    return Choice(method, given | ({"trees": False} if no_trees else {}), background)


@flags(source=old_input, choice=method_choice)
def learn(
    *,
    output: Annotated[Path, Option("--output", "-o", help="The prior file to write.")],
    source: Input,
    choice: Choice,
    jobs: Jobs = None,
) -> None:
    """Learn a prior from old tasks."""
    from hbprior.summaries.describe import title

    check_output(output, [*source.sources, choice.background])
    given = source.read()
    prior = hbprior.learn_prior(**given, method=choice.for_rows(given["X"], source), n_jobs=jobs)
    keep_labels(output, source.columns["label"])
    prior.save(output)
    say(f"Wrote {output}: {title(prior)}.")


@flags(source=old_input, choice=method_choice)
def evaluate(
    *,
    source: Input,
    choice: Choice,
    report: Annotated[Path | None, Option(help="An HTML page to write.")] = None,
    as_json: Json = False,
    size: Annotated[list[int] | None, Option(help="A label count to test. Repeatable.")] = None,
    folds: Annotated[int, Option(help="How many groups the tasks are held out in.")] = 5,
    episodes: Annotated[int, Option(help="The least number of draws of labels.")] = 200,
    order: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Fit on each task's first rows by this column. To forecast, use --time.",
        ),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Test on held-out tasks whether a prior helps. With --time, backtest its forecasts."""
    check_output(report, [*source.sources, choice.background])
    given = source.read(order)
    design: dict[str, Any] = {
        "sizes": size or None,
        "folds": folds,
        "episodes": episodes,
        "n_jobs": jobs,
    }
    result = hbprior.evaluate(**given, method=choice.for_rows(given["X"], source), **design)
    show(result, result.to_dict if as_json else None)
    if report:
        keep_labels(report, source.columns["label"])
        result.report(report)
        say(f"Wrote {report}.")


@flags(source=old_input)
def sample(
    *,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")],
    source: Input,
    model: Annotated[
        str,
        Option(
            help="ensemble, covariance or correlated. [default: by the input]", show_default=False
        ),
    ] = "auto",
    mu_scale: Annotated[float, Option(help="A factor on the scale of the mean's prior.")] = 1.0,
    sigma_scale: Annotated[
        float, Option(help="A factor on the scale of the spread's prior.")
    ] = 1.0,
    concentration: Annotated[float, Option(help="Of the correlations' LKJ prior.")] = 2.0,
    chains: int = 4,
    warmup: Annotated[int, Option(help="Tuning steps for each chain.")] = 500,
    draws: Annotated[
        int | None, Option(help="Draws for each chain. [default: by the model]")
    ] = None,
    target_accept: Annotated[float, Option(help="Raise it to cure divergences.")] = 0.9,
    words: Annotated[int, Option(help="For text: the size of the vocabulary.")] = 100,
    rows_per_task: Annotated[
        int | None, Option(help="Keep at most this many rows of a task. [default: 60 for text]")
    ] = None,
    most_tasks: Annotated[int | None, Option(help="Keep at most this many tasks.")] = None,
    pool: Annotated[
        str | None,
        Option(metavar="FILE", help="For text: a new task's documents, for their words."),
    ] = None,
    folds: Annotated[int, Option(help="Folds of held-out tasks, each sampled anew; or 0.")] = 3,
    jobs: Jobs = -1,
) -> None:
    """Check the point estimates against full Bayes, by sampling."""
    from hbprior import hierarchical
    from hbprior.files.reading import read_documents

    if output.is_file() or not output.parent.is_dir():
        raise InputError(f"Cannot make the folder {output}. Name one inside a folder that exists.")
    for name in ("posterior.nc", "prior.hbp", "comparison.csv", "report.html"):
        check_output(output / name if output.is_dir() else None, [*source.sources, pool])
    sampler: dict[str, Any] = {
        "mu_scale": mu_scale,
        "sigma_scale": sigma_scale,
        "concentration": concentration,
        "chains": chains,
        "warmup": warmup,
        "draws": draws,
        "target_accept": target_accept,
    }
    size: dict[str, Any] = {
        "words": words,
        "rows_per_task": rows_per_task,
        "most_tasks": most_tasks,
    }
    documents = list(read_documents(pool)) if pool else None
    posterior = hierarchical.sample(
        **source.read(), model=model, **sampler, **size, pool=documents, folds=folds, n_jobs=jobs
    )
    posterior.save(output)
    show(f"{wrapped(posterior.verdict)}\n\n{posterior}", None)
    say(f"Wrote posterior.nc, prior.hbp, comparison.csv and report.html in {output}.")

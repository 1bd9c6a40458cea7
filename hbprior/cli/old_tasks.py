"""The commands that read old tasks: learn, evaluate and sample."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

import hbprior
from hbprior.cli import options
from hbprior.cli.options import Jobs, Json, Label, Old, Seed, Text, Weight, column_names, flags
from hbprior.cli.outputs import check_output, keep_labels
from hbprior.cli.terminal import say, show
from hbprior.messages import InputError
from hbprior.spelling import matching

Names = list[str] | None


class Input(NamedTuple):
    """The old tasks' files, and the flags that say how to read them."""

    sources: list[str]
    columns: dict[str, Any]
    file_format: Any
    positive: list[str]
    labels: str
    seed: int
    outcome: str
    offset: str | None
    weight: str | None

    def read(self, order: str | None = None) -> dict[str, Any]:
        """The arguments that `learn_prior`, `evaluate` and `sample` have in common."""
        from hbprior.files.reading import Roles, tasks_by_line

        numbers = [name for name in (self.offset, self.weight) if name]
        is_graded = self.outcome == "auto" and (self.positive or self.labels == "own")
        outcome = "classes" if is_graded else self.outcome
        roles = Roles(**self.columns, numbers=numbers, outcome=outcome, graded=False)
        (X, y, task), when = tasks_by_line(self.sources, roles, self.file_format, order)
        if numbers and X.ndim == 1:
            raise InputError("--offset and --weight are for tables. Leave them out.")
        values = list(y.dropna().unique())
        positive = [
            value
            for typed in matching(self.positive, values)
            for value in ([typed] if typed in values else matching(column_names([typed]), values))
        ]
        relation = {"labels": self.labels, "positive": positive or None, "offset": self.offset}
        relation["outcome"] = "number" if y.dtype == float and outcome == "auto" else self.outcome
        relation["sample_weight"] = X.pop(self.weight) if self.weight else None
        relation["text_features"] = self.columns["texts"]
        relation |= {"order": when} if order else {}
        return {"X": X, "y": y, "task": task, "random_state": self.seed, **relation}


@flags(file_format=options.file_format)
def old_input(
    *,
    old: Old,
    task: Annotated[
        str | None,
        Option(metavar="COL", help="The column of task ids. [default: task, or one task a file]"),
    ] = None,
    label: Label = "label",
    text: Text = None,
    ignore: options.Ignore = None,
    features: options.Features = None,
    category: options.Category = None,
    text_feature: options.TextFeature = None,
    positive: Annotated[
        Names, Option(metavar="VALUE", help="A label value that counts as yes. Repeatable.")
    ] = None,
    labels: Annotated[
        str, Option(help="'shared' if the labels mean the same in every task, 'own' if not.")
    ] = "auto",
    outcome: options.Outcome = "auto",
    offset: options.Offset = None,
    weight: Weight = None,
    seed: Seed = 0,
    file_format: Any,
) -> Input:
    lists = {"ignore": ignore, "features": features, "categories": category, "texts": text_feature}
    columns: dict[str, Any] = {"task": task, "label": label, "text": text}
    columns |= {name: column_names(given) for name, given in lists.items()}
    return Input(old, columns, file_format, positive or [], labels, seed, outcome, offset, weight)


class Choice(NamedTuple):
    """A method's name, and the settings that flags gave it."""

    name: str
    settings: dict[str, Any]
    background: str | None

    def for_rows(self, X: Any) -> Any:
        from hbprior.methods.catalogue import method_named
        from hbprior.terms.inputs import as_features

        if not self.settings:
            return self.name
        method: Any = method_named(self.name, as_features(X))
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
    from hbprior.model.describe import title

    check_output(output, [*source.sources, choice.background])
    given = source.read()
    prior = hbprior.learn_prior(**given, method=choice.for_rows(given["X"]), n_jobs=jobs)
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
        str | None, Option(metavar="COL", help="Fit on each task's first rows by this column.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Test on held-out tasks whether a prior helps."""
    check_output(report, [*source.sources, choice.background])
    given = source.read(order)
    design: dict[str, Any] = {
        "sizes": size or None,
        "folds": folds,
        "episodes": episodes,
        "n_jobs": jobs,
    }
    result = hbprior.evaluate(**given, method=choice.for_rows(given["X"]), **design)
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
    jobs: Annotated[int, Option(help="How many processes run chains; -1 is one a core.")] = -1,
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
    show(f"{posterior.verdict}\n\n{posterior}", None)
    say(f"Wrote posterior.nc, prior.hbp, comparison.csv and report.html in {output}.")

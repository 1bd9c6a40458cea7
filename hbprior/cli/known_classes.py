"""The flags that say what is known of a task's classes before any label."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from typer import Option

from hbprior.cli.options import column_names
from hbprior.messages import InputError


class KnownClasses(NamedTuple):
    """Classes are named as they were typed."""

    classes: list[str]
    descriptions: dict[str, str]
    prevalence: dict[str, float]

    def _meanings(self, prior: Any, more: Iterable[Any] = ()) -> dict[str, Any]:
        """The label that each name stands for. They are numbers only if all of them are."""
        import pandas as pd

        from hbprior.files.cells import identifiers

        typed = [*self.classes, *self.descriptions, *self.prevalence]
        if typed and not prior.family.has_classes:
            raise InputError(
                f"The prior's label is {prior.family.noun}. Leave --classes, --describe and "
                "--prevalence out."
            )
        found = identifiers(pd.Series(typed, dtype="str"), [*prior.schema.class_of, *more], [""])
        return {name: it for name, it in zip(typed, found, strict=True) if not pd.isna(it)}

    def names(self, prior: Any) -> list[Any]:
        """To read labels by. One number alone would make the other labels' digits into text."""
        meanings = self._meanings(prior).items()
        return [it for name, it in meanings if name in self.classes or isinstance(it, str)]

    def settings(self, prior: Any, y: Any) -> dict[str, Any]:
        """The estimator's arguments, given the labels that were read."""
        from hbprior.data.label_checks import means_nothing

        label = self._meanings(prior, y.dropna().unique())
        classes = [label[name] for name in self.classes if name in label]
        if len(classes) == 1 and means_nothing(classes[0]):  # named only so as not to be a gap
            classes = list({*classes, *y.dropna()})
        descriptions = {label[name]: it or None for name, it in self.descriptions.items()}
        prevalence = {label[name]: it for name, it in self.prevalence.items()}
        said = {"classes": classes, "descriptions": descriptions, "prevalence": prevalence}
        return {name: each for name, each in said.items() if each}


def known_classes(
    classes: Annotated[
        list[str] | None, Option(help="Every class, if the labels may lack one. Repeatable.")
    ] = None,
    describe: Annotated[
        list[str] | None,
        Option(metavar="CLASS=TEXT", help="Words on a class; none means all else. Repeatable."),
    ] = None,
    prevalence: Annotated[
        list[str] | None, Option(metavar="CLASS=SHARE", help="Such as spam=0.05. Repeatable.")
    ] = None,
) -> KnownClasses:
    try:
        shares = {name: float(it) for name, it in _by_class(prevalence, "--prevalence").items()}
    except ValueError as error:
        raise InputError("Give --prevalence once for each class, as in spam=0.05.") from error
    named = classes if classes and len(classes) > 1 else column_names(classes)
    return KnownClasses(named, _by_class(describe, "--describe"), shares)


def _by_class(given: list[str] | None, flag: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in given or ()]
    said = {name.strip(): value.strip() for name, equals, value in pairs if equals and name.strip()}
    if len(said) != len(pairs):
        raise InputError(f"Give {flag} once for each class, as in 'billing=invoices and refunds'.")
    return said

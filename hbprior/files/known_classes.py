"""What is known of a task's classes before any label, as it was typed."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class KnownClasses(NamedTuple):
    """Classes are named as they were typed."""

    classes: list[str]
    descriptions: dict[str, str]
    prevalence: dict[str, float]

    def _meanings(self, prior: Any, more: Iterable[Any] = ()) -> dict[str, Any]:
        """The label that each name stands for. They are numbers only if all of them are."""
        import pandas as pd

        from hbprior.families.wording import require_classes
        from hbprior.files.cells import identifiers

        typed = [*self.classes, *self.descriptions, *self.prevalence]
        if typed:
            require_classes(prior.family, "Leave --classes, --describe and --prevalence out.")
        meant = identifiers(pd.Series(typed, dtype="str"), [*prior.schema.class_of, *more], [""])
        return {
            name: meaning
            for name, meaning in zip(typed, meant, strict=True)
            if not pd.isna(meaning)
        }

    def names(self, prior: Any) -> list[Any]:
        """To read labels by. One number alone would make the other labels' digits into text."""
        meanings = self._meanings(prior).items()
        return [
            meaning
            for name, meaning in meanings
            if name in self.classes or isinstance(meaning, str)
        ]

    def settings(self, prior: Any, y: Any) -> dict[str, Any]:
        """The estimator's arguments, given the labels that were read."""
        from hbprior.data.label_checks import means_nothing

        label = self._meanings(prior, y.dropna().unique())
        classes = [label[name] for name in self.classes if name in label]
        if len(classes) == 1 and means_nothing(classes[0]):  # named only so as not to be a gap
            classes = list({*classes, *y.dropna()})
        descriptions = {
            label[name]: description or None for name, description in self.descriptions.items()
        }
        prevalence = {label[name]: share for name, share in self.prevalence.items()}
        said = {"classes": classes, "descriptions": descriptions, "prevalence": prevalence}
        return {name: value for name, value in said.items() if value}

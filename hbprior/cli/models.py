"""The prior or the model that a command names, and the ids that it does not know."""

from collections import Counter
from pathlib import Path
from typing import Any

import hbprior
from hbprior.messages import InputError, silenced

PLAIN = "plain"


def _is_generic(name: str, encoder: str | None) -> bool:
    if name != "generic" and not Path(name).expanduser().exists():
        raise InputError(
            f"There is no file {name}. Check the path, or say 'generic' for the ready-made prior."
        )
    is_generic = name == "generic" and not Path(name).is_file()
    if encoder and not is_generic:
        raise InputError(f"{name} keeps the encoder that it was made with. Leave --encoder out.")
    return is_generic


def open_value(name: str, encoder: str | None = None) -> Any:
    """As a plain value, which needs neither JAX nor scikit-learn."""
    from hbprior.store.saving import load

    return hbprior.generic_prior(encoder) if _is_generic(name, encoder) else load(name)


def open_public(name: str, encoder: str | None = None) -> Any:
    return hbprior.generic_prior(encoder) if _is_generic(name, encoder) else hbprior.load(name)


def open_prior(name: str, encoder: str | None) -> Any:
    if not isinstance(prior := open_public(name, encoder), hbprior.Prior):
        raise InputError(f"{name} is a fitted model. Give --prior the file that `learn` wrote.")
    return prior


def prior_for(
    name: str,
    encoder: str | None,
    files: list[Any],
    roles: list[str | None],
    texts: list[str],
    form: Any,
) -> Any:
    """The prior for these files, in which `roles` are no features and `texts` are free text."""
    if name == PLAIN and not Path(name).is_file():
        if encoder:
            raise InputError("--encoder is for the generic prior. Leave it out.")
        return _plain_prior(files, [*filter(None, roles)], texts, form)
    if texts:
        raise InputError("--text-feature is for a table with --prior plain. Leave it out here.")
    return open_prior(name, encoder)


def _plain_prior(files: list[Any], roles: list[str], texts: list[str], form: Any) -> Any:
    """Logistic regression on a table's own columns, with no old tasks."""
    from hbprior.families.yes_no import YES_NO
    from hbprior.features.table_layout import plan_for
    from hbprior.files.audit import to_learn_from
    from hbprior.files.header import Expected
    from hbprior.files.joining import joined_features, require, respelt
    from hbprior.files.merging import merged
    from hbprior.files.opening import open_sheet
    from hbprior.latent.belief import Ridge
    from hbprior.latent.prior import Origin, Schema

    named = [*roles, *texts]
    with silenced():  # the rows are read again
        sheets = [open_sheet(file, Expected.of(named, documents=False), form) for file in files]
        sheet = respelt(to_learn_from(merged(sheets, "The input"), []), named)
    require(sheet, texts, "--text-feature")
    names = [name for name in sheet.cells if name not in roles]
    if len(sheets) > 1 and roles[0] in sheet.cells:
        # A file of labels repeats rows of the input, whose ids would then pass for categories.
        is_echo = (sheet.cells[roles[0]] != "") & sheet.cells[names].duplicated(keep=False)
        sheet = sheet._replace(cells=sheet.cells[~is_echo]) if not is_echo.all() else sheet
    unknown = [name for name in names if name not in texts]
    layout = plan_for(joined_features([sheet], names, (), unknown, form), texts=texts).layout()
    return hbprior.Prior(layout, YES_NO, Ridge(1, 10), Schema(shared=False), Origin("ridge"))


def open_fit(name: str) -> Any:
    """A prior stands for a task with no labels."""
    from hbprior.inference.fitted import Fitted
    from hbprior.latent.prior import Prior

    loaded = open_value(name)
    return Fitted.from_old_tasks_alone(loaded) if isinstance(loaded, Prior) else loaded


def unknown_tasks(fitted: Any, X: Any) -> Counter[str]:
    from hbprior.inference.many import ManyFitted

    is_many = isinstance(fitted, ManyFitted)
    return fitted.known.unknown(X[str(fitted.column)]) if is_many else Counter()


def announce_unknown_ids(fitted: Any, X: Any) -> None:
    """Of tasks and of groups."""
    if unknown := unknown_tasks(fitted, X):
        fitted.known.announce_predicted(unknown)
    fitted.announce_new_groups(X)

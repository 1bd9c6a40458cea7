"""The flags that say what is known of a task's classes before any label."""

from typing import Annotated

from typer import Option

from hbprior.cli.options import column_names
from hbprior.files.known_classes import KnownClasses
from hbprior.messages import InputError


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
        shares = {
            name: float(share) for name, share in _by_class(prevalence, "--prevalence").items()
        }
    except ValueError as error:
        raise InputError("Give --prevalence once for each class, as in spam=0.05.") from error
    named = classes if classes and len(classes) > 1 else column_names(classes)
    return KnownClasses(named, _by_class(describe, "--describe"), shares)


def _by_class(given: list[str] | None, flag: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in given or ()]
    said = {name.strip(): value.strip() for name, equals, value in pairs if equals and name.strip()}
    if len(said) != len(pairs):
        raise InputError(f"Give {flag} once for each class, as in 'billing=invoices and refunds'.")
    return said

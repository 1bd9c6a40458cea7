"""What messages and summaries say of each outcome."""

from typing import Any

import numpy as np

from hbprior.families.amount import Amount
from hbprior.families.count import Count
from hbprior.families.duration import Duration
from hbprior.families.family import Family
from hbprior.families.measurement import Measurement
from hbprior.families.number import Number
from hbprior.families.proportional import Proportional
from hbprior.families.successes import Successes
from hbprior.messages import InputError, warn

_SCORE_NAMES: dict[type[Family], str] = {
    Number: "label",
    Proportional: "log of the label",
    Measurement: "label",
    Count: "log of the count",
    Amount: "log of the amount",
    Duration: "log of the hazard",
}
_SKEWED = 2.5  # how much longer the labels' upper tail must be, for them to look like amounts


def score_name(family: Family) -> str:
    return _SCORE_NAMES.get(type(family), "log odds")


def estimator_name(family: Family) -> str:
    return "Classifier" if family.has_classes else "Regressor"


def ratio_name(family: Family) -> str | None:
    """What an effect multiplies, where the score is a logarithm."""
    name = score_name(family)
    return name.split()[-1] if name.startswith("log") else None


def total_name(family: Family) -> str | None:
    """What one total of the labels counts. Estimates have none, and many classes have several."""
    if family.n_scores > 1 or isinstance(family, Measurement):
        return None
    return "number of events" if isinstance(family, Duration) else "total"


def mean_name(family: Family, label: str) -> str:
    """Of a label that is no class."""
    return "share of successes" if isinstance(family, Successes) else label


def require_classes(family: Family, remedy: str) -> None:
    if not family.has_classes:
        raise InputError(f"The prior's label is {family.noun}. {remedy}")


def family_facts(family: Family) -> dict[str, Any]:
    """What it learned beside the weights."""
    match family:
        case Proportional():
            return {"moves_in_proportion": True, "noise": float(np.sqrt(family.variance))}
        case Number():
            return {"noise": float(np.sqrt(family.variance))}
        case Measurement() if family.noise:
            return {"noise_beyond_the_standard_errors": family.noise}
        case Count():
            zeros = {"share_of_extra_zeros": family.extra_zeros} if family.extra_zeros else {}
            return {"overdispersion": 1 / family.shape} | zeros
        case Amount():
            dispersion = family.variation**2 * family.typical ** (2 - family.power)
            return {"variance_power": family.power, "dispersion": dispersion}
        case Successes():
            return {"overdispersion": family.overdispersion}
        case Duration():
            return {"pieces_of_the_baseline_hazard": len(family.knots)}
    return {}


def outcome_advice(family: Family, y: np.ndarray) -> str:
    """A sentence, if these labels look as though another outcome would suit them better."""
    if type(family) is not Number or y.min() < 0 or not np.ptp(y):
        return ""
    skewness = np.mean(((y - y.mean()) / y.std()) ** 3)
    below, middle, above = np.quantile(y, [0.05, 0.5, 0.95])
    if skewness < 1 or above - middle <= _SKEWED * (middle - below):
        return ""
    return " They are skewed and never negative, so the outcome 'amount' may fit better."


def warn_if_past_the_follow_up(family: Family, predicted: np.ndarray) -> None:
    if isinstance(family, Duration) and 0 < family.follow_up < predicted.max(initial=0):
        warn(
            "Some medians lie beyond all the old tasks' follow-up, which ended by "
            f"{family.follow_up:g}. They only carry the last hazard on. Ask for the chance of no "
            "event by an earlier time instead: predict_survival (--at)."
        )


def warn_if_off_the_scale(family: Family, ends: np.ndarray) -> None:
    """Of intervals that hold values which no label could have."""
    if not isinstance(family, Number):
        return
    if family.lowest is not None and (ends < family.lowest).any():
        side = f"below {family.lowest:g}"
    elif family.highest is not None and (ends > family.highest).any():
        side = f"above {family.highest:g}"
    else:
        return
    warn(
        f"Some intervals reach {side}, where no old label was. To keep to the scale, learn "
        "with the outcome 'classes' for ratings, or 'amount' or 'count' for sizes."
    )

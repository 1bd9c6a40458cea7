"""The two papers, and their point estimates beside full Bayes."""

import pandas as pd

from experiments.manual.cells import (
    loss,
    out_of,
    percent,
    ratio,
    read,
    rough,
    shown,
    span,
    tenths,
    whole,
)

_SAMPLED = {
    "heart": "heart, `Ensemble`",
    "newsgroups": "newsgroups, `PairCovariance`",
    "computers-correlated": "computers, `EmpiricalBayes`",
}


def marx() -> pd.DataFrame:
    lines = pd.concat([read("marx-simulated"), read("marx-real")])

    def errors(line: pd.Series) -> str:
        return f"{percent(line['alone'])} → {percent(line['prior'])} at {line['n_labels']}"

    return pd.DataFrame(
        {
            "Error, alone → with the prior": panel,
            "With the fewest labels": errors(sizes.iloc[0]),
            "With the most": errors(sizes.iloc[-1]),
            "Sizes with a gain at p < 0.01": out_of(
                len(sizes.query("prior < alone and p_value < 0.01")), len(sizes)
            ),
        }
        for panel, sizes in lines.groupby("panel", sort=False)
    )


def _by_labels(lines: dict[str, pd.Series], heading: str) -> pd.DataFrame:
    return pd.DataFrame(lines).T.rename(columns=str).reset_index(names=heading)


def raina() -> pd.DataFrame:
    errors, idf = read("raina-newsgroups").set_index(["vocabulary", "labels"]), read("raina-idf")
    papers, idf = errors.loc["250 from each group"], idf.set_index("labels")
    lines = {
        "Isotropic, scale tuned": papers["isotropic"],
        "Diagonal of IDF², from general English": idf["general English"],
        "Diagonal of IDF², from the other groups' text": idf["the other groups"],
        "SDP, diagonal": papers["diagonal SDP"],
        "SDP": papers["SDP"],
        "Reduction, %": papers["reduction_%"],
        "The same with the 400 most frequent words": errors.loc["400 most frequent", "reduction_%"],
    }
    return _by_labels({name: line.map(tenths) for name, line in lines.items()}, "Error % at labels")


def raina_claims() -> pd.DataFrame:
    by_task, dmoz = read("raina-table-3")["reduction_%"] / 100, read("raina-dmoz")
    related = read("raina-table-1").nlargest(2, "covariance")
    by_domain = zip(dmoz["reduction_%"], dmoz["domain"], strict=True)
    claims = {
        "Error falls by 20–40%, and no task is hurt": f"It falls by {span(by_task, percent)} "
        "[for each task](../experiments/results/raina-table-3.csv)",
        "Related words have high estimated covariance": "The "
        "[highest](../experiments/results/raina-table-1.csv) are of "
        + ", and of ".join(related["word"] + " and " + related["other"]),
        "The prior carries over to whole web pages in five dmoz domains": "On short descriptions, "
        "error at 10 labels [falls](../experiments/results/raina-figure-1l.png) by "
        + " and ".join(f"{fall:.0f}% in {domain}" for fall, domain in by_domain),
    }
    return pd.DataFrame(claims.items(), columns=["The paper", "Here"])


def tuned_psi() -> pd.DataFrame:
    errors = read("raina-tuned-psi").set_index("task")
    pairs, mean = errors.drop("mean"), errors.loc["mean"]
    is_lower = pairs["gradient"] < pairs["equation (4)"]
    line = {
        "Error % with equation (4)": tenths(mean["equation (4)"]),
        "Tuned by gradient": tenths(mean["gradient"]),
        "Pairs where the gradient's is lower": out_of(is_lower.sum(), len(pairs)),
    }
    return pd.DataFrame([line])


def digits() -> pd.DataFrame:
    errors = read("raina-digits").set_index("labels")
    lines = {"Isotropic": errors["isotropic"].map(tenths), "SDP": errors["SDP"].map(tenths)}
    lines["Ratio"] = (errors["SDP"] / errors["isotropic"]).map(ratio)
    return _by_labels(lines, "Error % at labels")


def point_or_posterior() -> pd.DataFrame:
    lines = pd.concat(
        read(f"mcmc-{name}-two-by-two").assign(data=title) for name, title in _SAMPLED.items()
    )
    columns = {
        "Data and method": ("data", str),
        "Labels": ("n_labels", whole),
        "Point estimate": ("point estimate", loss),
        "The same, integrated": ("point estimate, averaged", loss),
        "Hierarchical, at a point": ("full Bayes's model, at a point", loss),
        "Full Bayes": ("full Bayes", loss),
    }
    return shown(lines.reset_index(), columns)


def samplers() -> pd.DataFrame:
    def line(name: str) -> dict[str, str]:
        sampler, compared = read(f"mcmc-{name}-sampler").iloc[0], read(f"mcmc-{name}")
        folds = compared[compared["kind"] == "folds"].set_index("name")["posterior"]
        hyperparameters = compared[~compared["kind"].str.startswith("held-out")]
        inside = hyperparameters["inside"].dropna()

        def both(of_all: str, of_folds: str, written: object) -> str:
            return f"{written(sampler[of_all])} ({written(folds[of_folds])})"

        return {
            "Data and method": _SAMPLED[name],
            "Point estimates inside their 90% interval": out_of(inside.sum(), len(inside)),
            "Highest R-hat": both("highest_r_hat", "highest R-hat", ratio),
            "Lowest bulk ESS": both("lowest_bulk_ess", "lowest bulk ESS", whole),
            "Divergences": both("divergences", "divergences", whole),
        }

    return pd.DataFrame(map(line, _SAMPLED))


def psi_and_q() -> pd.DataFrame:
    lines = read("mcmc-newsgroups").query("kind in ('psi', 'q', 'covariance')")
    symbols = lines["kind"].map({"psi": "ψ", "q": "q", "covariance": "Σ"})
    lines["name"] = symbols + ", " + lines["name"]
    columns = {
        "On newsgroups": ("name", str),
        "Point estimate": ("point", loss),
        "Posterior mean": ("posterior", loss),
        "5%": ("low", loss),
        "95%": ("high", loss),
        "Inside": ("inside", {True: "yes", False: "**no**"}.get),
    }
    return shown(lines, columns)


def bambi() -> pd.DataFrame:
    lines = read("mcmc-bambi")
    theirs = lines[lines["sampler"] == "Bambi"].set_index("data")["ess_per_second"]
    to_theirs = lines["ess_per_second"] / lines["data"].map(theirs)
    columns = {
        "Table": ("data", str),
        "Sampler": ("sampler", str),
        "Highest R-hat": ("r_hat", ratio),
        "Lowest bulk ESS": ("bulk_ess", whole),
        "Divergences": ("divergences", whole),
        "Seconds": ("seconds", whole),
        "Effective draws a second": ("ess_per_second", rough),
        "Ratio": ("ratio", rough),
    }
    return shown(lines.assign(ratio=to_theirs.where(lines["sampler"] != "Bambi")), columns)


def simulation_based_calibration() -> pd.DataFrame:
    p_values = read("label-calibration").groupby("family", sort=False)["chi_square_p"]
    columns = {
        "Outcome": ("family", str),
        "Hyperparameters tested": ("count", whole),
        "The smallest p value for uniform ranks": ("min", ratio),
    }
    return shown(p_values.agg(["count", "min"]).reset_index(), columns)

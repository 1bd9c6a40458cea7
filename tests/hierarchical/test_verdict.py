import pandas as pd

from hbprior.hierarchical.verdict import remarks_on_fitting_alone, verdict, worst_first


def test_what_the_chains_disagree_on_is_listed_first():
    found = pd.DataFrame({"r_hat": [1.008, 1.0, 1.02, None], "bulk_ess": [700, 500, 900, None]})
    assert worst_first(found).index.tolist() == [3, 2, 1, 0]


def test_large_losses_are_written_out():
    lines = [
        ("held-out squared error", "2 labels", 57_723.0, 59_031.0, 50_000, 60_000, None),
        ("held-out squared error", "8 labels", 0.12346, 0.1, 0.05, 0.2, None),
        *(
            ("folds", name, None, value, None, None, None)
            for name, value in {"tasks scored": 8, "divergences": 0, "highest R-hat": 1}.items()
        ),
        ("time", "seconds", 1, 10, None, None, None),
    ]
    columns = ["kind", "name", "point", "posterior", "low", "high", "inside"]
    said = verdict([], pd.DataFrame(lines, columns=columns))[1]
    assert "59030 against 57720 with 2 labels; 0.1 against 0.1235 with 8 labels" in said


def test_it_says_when_the_new_task_alone_did_better():
    losses = {"alone": [0.1, 0.6, 0.3], "point estimate": [0.7, 0.5, 0.4], "full Bayes": 0.2}
    assert remarks_on_fitting_alone(pd.DataFrame(losses, [0, 2, 8])) == [
        "With no prior it is 0.6 with 2 labels; 0.3 with 8 labels.",
        "With 8 labels, the new task alone did better than the point estimate.",
    ]

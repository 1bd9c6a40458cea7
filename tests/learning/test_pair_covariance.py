import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import hbprior
from hbprior import HbpriorWarning, InputError, PairCovariance, PriorClassifier
from hbprior.data.gathering import gather_tasks
from hbprior.evaluation.episodes import draw_folds
from hbprior.evaluation.scoring import score_folds
from hbprior.inference.runtime import compiled
from hbprior.papers.raina import algorithm_1, equation_4, scale, vocabularies, wordnet
from hbprior.papers.raina.features import projected_root, table_2
from tests import simulated
from tests.learning.cvxpy_oracle import joint_objective_by_cvxpy

pytestmark = pytest.mark.filterwarnings("ignore:WordNet is not installed")
OLD = simulated.old_documents()
SMALL = {"vocabulary_size": 40, "n_pairs": 600}


def learned(**settings):
    return hbprior.learn_prior(OLD["text"], OLD["label"], method=PairCovariance(**SMALL | settings))


@pytest.fixture(scope="module")
def prior():
    return learned()


def test_algorithm_1s_fits_equal_scikit_learns_on_the_same_draws():
    rng = np.random.default_rng(0)
    presence, y = rng.random((300, 5)) < 0.3, rng.integers(2, size=300)
    tables = algorithm_1.count_patterns(
        algorithm_1._pack(presence.T)[None], algorithm_1._pack(np.array([y == 0, y == 1]))
    )
    assert np.array_equal(
        tables.ravel(), np.bincount(32 * y + presence @ 2 ** np.arange(5), minlength=64)
    )
    samples = algorithm_1.bootstrap(tables, 4, rng)
    cells = np.c_[
        np.tile(algorithm_1.patterns(5), (2, 1)),
        np.full(64, algorithm_1.FREE_INTERCEPT_VARIANCE**0.5),
    ]
    for sample, weights in zip(
        samples[0], algorithm_1.fit_tables(tables, samples)[0][0], strict=True
    ):
        drawn = np.repeat(np.arange(64), sample.ravel())
        peer = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-12).fit(
            cells[drawn], drawn // 32
        )
        assert len(drawn) == 300
        assert weights == pytest.approx(peer.coef_[0, :5], abs=1e-6)


@pytest.mark.parametrize("T", [2, 4])
def test_the_correction_leaves_one_part_in_t_of_the_sampling_bias(T):
    words = algorithm_1.patterns(2)
    p, rng = expit(words @ [0.3, -0.2]), np.random.default_rng(0)
    tables = rng.multinomial(60, np.r_[1 - p, p] / 4, size=(8000, T)).reshape(8000, T, 2, 4)
    theta = algorithm_1.fit_tables(tables[:, 0], tables)[0][:, None, :, 0]
    left = algorithm_1.corrected_covariance(theta, theta).mean() - theta.mean() ** 2
    assert left / theta.var() == pytest.approx(1 / T, abs=0.02)


@pytest.fixture(scope="module")
def joint():
    rng = np.random.default_rng(0)
    presence, noise = (rng.random((60, 14)) < 0.3).astype(float), rng.normal(size=(14, 14))
    features = table_2(presence.T @ presence / 60, {"similarity": noise + noise.T})
    i, j = np.nonzero(np.triu(rng.random((14, 14)) < 0.6) | np.eye(14, dtype=bool))
    return features, equation_4.PairEstimates(
        i, j, (noise + noise.T)[i, j] + rng.normal(size=len(i))
    )


@pytest.mark.parametrize("weight", [0.1, 1, 10])
def test_equation_4_matches_cvxpy(joint, weight):
    expected = joint_objective_by_cvxpy(*joint, weight, solver="CLARABEL")
    assert equation_4.solve([joint], weight)[1] == pytest.approx(expected, rel=1e-6)


def test_the_sampled_hessian_of_large_vocabularies_finds_the_same_optimum(joint, monkeypatch):
    expected, exact = equation_4.solve([joint], 1)[1], equation_4._minimum
    monkeypatch.setattr(equation_4, "_EXACT_HESSIAN", 8)
    monkeypatch.setattr(equation_4, "_compiled_minimum", compiled(lambda it: exact(it)))
    assert equation_4.solve([joint], 1)[1] == pytest.approx(expected, rel=1e-6)


def test_the_diagonal_variant_matches_cvxpy(joint):
    features, found = joint
    variances = equation_4.PairEstimates(*(part[found.i == found.j] for part in found))
    expected = joint_objective_by_cvxpy(features, variances, 1, diagonal=True, solver="CLARABEL")
    assert equation_4.solve([(features.diagonal_only(), variances)], 1)[1] == pytest.approx(
        expected, rel=1e-6
    )


def test_the_papers_alternation_reaches_the_same_point_and_lambda_0_is_least_squares(joint):
    features, found = joint
    seen, every = features.at(found.i, found.j), features.at(*np.indices((14, 14)).reshape(2, -1))
    solver, covariance = np.linalg.pinv(np.vstack([seen, every]), rcond=1e-10), np.zeros((14, 14))
    for _ in range(2000):
        candidate = (every @ solver @ np.r_[found.values, covariance.ravel()]).reshape(14, 14)
        values, vectors = np.linalg.eigh(candidate)
        covariance = vectors * values.clip(0) @ vectors.T
    root = projected_root(features.matrix(equation_4.solve([joint], 1)[0]))
    assert root @ root.T == pytest.approx(covariance, abs=1e-5)
    assert seen @ equation_4.solve([joint], 0)[0] == pytest.approx(
        seen @ np.linalg.lstsq(seen, found.values)[0], abs=1e-5
    )


@pytest.mark.slow
def test_no_target_label_reaches_psi_or_q():
    priors = []

    class Watched(PairCovariance):
        def _learn(self, *arguments):
            priors.append(super()._learn(*arguments))
            return priors[-1]

    method = Watched(vocabulary=" ".join(simulated.TOPICS.values()).split()[20::3], n_pairs=200)
    tasks = gather_tasks(OLD["text"], OLD["label"])
    [(old, trials), *_] = draw_folds(tasks, 2, 4, 4, np.random.default_rng(0))
    for scrambled in (None, trials[0].task, old[0]):
        if scrambled is not None:
            tasks.y[tasks.members[scrambled]] = np.random.default_rng(0).permutation(
                tasks.task(scrambled)[1]
            )
        score_folds(tasks, [(old, trials)], {"prior": method}, [2], np.random.default_rng(0))
    untouched, target_scrambled, old_scrambled = (
        [*each.belief.psi.values(), *each.belief.scales] for each in priors
    )
    assert untouched == target_scrambled != old_scrambled


def test_labelling_moon_moves_rocket_also_after_loading(prior, topic_task, tmp_path):
    prior.save(tmp_path / "prior")
    for each in (prior, hbprior.load(tmp_path / "prior")):
        model = PriorClassifier(each.adapt(topic_task[0])).fit(["moon", "oven"], ["space", "food"])
        rocket, flour = model.decision_function(["rocket", "flour"]) - model.intercept_
        assert rocket > 0.05 and flour < -0.05


@pytest.mark.parametrize("pool_size", [0, 4, 120])
def test_any_pool_gives_moderate_probabilities_even_for_empty_documents(
    prior, topic_task, pool_size
):
    X, y = topic_task
    model = PriorClassifier(prior.adapt(X[:pool_size])).fit([*X[:10], ""], [*y[:10], y[0]])
    assert model.predict_proba(["", "qzx"]) == pytest.approx(0.5, abs=0.35)
    assert model.score(X, y) > 0.7


def test_the_diagonal_setting_and_a_background_change_sigma(prior):
    covariance = learned(diagonal=True, scale=1.0).covariance().to_numpy()
    assert covariance == pytest.approx(np.diag(np.diag(covariance)))
    assert (
        "moon" in learned(background=simulated.documents("space")["text"], scale=1.0).feature_names
    )
    assert "moon" not in prior.effects()["feature"][:5].tolist()


@pytest.mark.slow
def test_own_pair_features_find_which_binary_features_move_together():
    rng, group = np.random.default_rng(0), np.arange(12) // 3
    task, X = np.repeat(np.arange(8), 200), rng.random((1600, 12)) < 0.5
    y = rng.random(1600) < expit(
        ((X - 0.5) * rng.normal(0, 1.5, (8, 4))[:, group][task]).sum(axis=1)
    )
    together = group[:, None] == group
    method = PairCovariance(pair_features={"group": together})
    covariance = (
        hbprior.learn_prior(X, y, task=task, labels="own", method=method).covariance().to_numpy()
    )
    assert covariance[together].min() > np.abs(covariance[~together]).max()


def test_refusals_say_what_to_do():
    with pytest.raises(InputError, match="Blocks"):
        learned(vocabulary_size=50_000)
    with pytest.raises(InputError, match="none of the vocabulary"):
        learned(vocabulary=["quark", "gluon", "meson"])


def neighbouring_weights(kind, n_tasks=24, width=12):
    """Simulated tasks in which the weights of neighbouring columns correlate 0.95."""
    rng, task = np.random.default_rng(0), np.arange(n_tasks).repeat(400)
    kernel = 0.95 ** np.abs(np.subtract.outer(range(width), range(width)))
    weights = rng.multivariate_normal(np.zeros(width), 0.5 * kernel, n_tasks)
    centred = rng.normal(size=(len(task), width))
    centred = centred if kind == "continuous" else (centred > 0) - 0.5
    y = rng.random(len(task)) < expit((centred * weights[task]).sum(axis=1))
    return 50 + 7 * centred if kind == "continuous" else centred > 0, y, task, kernel


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_the_mapping_recovers_how_neighbouring_columns_correlate(kind):
    X, y, task, kernel = neighbouring_weights(kind)
    method = PairCovariance(pair_features={"near": kernel}, scale=1.0)
    prior = hbprior.learn_prior(X, y, task=task, labels="own", method=method)
    covariance = prior.covariance().to_numpy()
    assert list(prior.belief.psi) == ["column: constant", "pair: own near"]
    assert 0.85 < covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]) < 0.99


def test_a_true_sigma_is_kept_whole_though_its_gains_are_uneven():
    X, y, task, kernel = neighbouring_weights("continuous", n_tasks=12)
    method = PairCovariance(pair_features={"near": kernel})
    prior = hbprior.learn_prior(X, y, task=task, labels="own", method=method)
    assert prior.belief.isotropic_share == 0


def test_without_pair_features_correlated_columns_lead_the_way():
    rng, task, group = np.random.default_rng(0), np.arange(20).repeat(100), np.arange(6) // 3
    X = rng.normal(size=(2000, 2))[:, group] + rng.normal(size=(2000, 6))
    y = rng.random(2000) < expit((X * rng.normal(0, 0.5, (20, 2))[task][:, group]).sum(axis=1))
    method = PairCovariance(scale=1.0)
    covariance = hbprior.learn_prior(X, y, task=task, labels="own", method=method).covariance()
    assert covariance.iloc[0, 1] > 0.6 * covariance.iloc[0, 0] > abs(covariance.iloc[0, 3])


def test_wordnet_relations(with_wordnet):
    synonyms, hypernyms = wordnet.relations(["car", "automobile", "sedan", "moon"])
    assert synonyms[0].tolist() == [True, True, False, False]
    assert hypernyms[2, [0, 3]].tolist() == [True, False]


def test_without_wordnet_learning_goes_on_but_a_prior_that_needs_it_says_so(
    with_wordnet, prior, monkeypatch
):
    monkeypatch.setattr(wordnet, "is_installed", lambda: False)
    with pytest.warns(HbpriorWarning, match="nltk.downloader wordnet") as caught:
        assert "pair: synonyms" not in learned(scale=1.0).belief.psi
    assert len(caught) == 1
    with pytest.raises(InputError, match="needs it to adapt"):
        prior.adapt(["moon"])


def test_it_beats_tf_idf_on_newsgroups(data):
    posts = pd.read_parquet(data / "text" / "newsgroups.parquet").groupby("label").head(100)
    method = PairCovariance(vocabulary_size=150, n_pairs=2000)
    result = hbprior.evaluate(
        posts["text"], posts["label"], method=method, sizes=[10], folds=2, episodes=50
    )
    errors = result.curves.set_index("model")["error"]
    assert errors["prior"] < 0.8 * errors["alone"]


@pytest.mark.parametrize(("informed", "least", "most"), [([0, 1], 0, 0), ([2, 3], 0.9, 1)])
def test_sigma_gives_way_to_the_identity_when_held_out_tasks_do_not_gain(informed, least, most):
    rng = np.random.default_rng(0)
    root = np.diag(np.where(np.isin(range(16), informed), 1, 0.05))
    held_out = []
    for X in rng.random((5, 200, 16)) < 0.5:
        y = rng.random(200) < expit((X[:, :2] - 0.5) @ rng.choice([-4, 4], 2))
        held_out.append(scale.HeldOutTask(X.astype(float), y.astype(int), root))
    assert least <= scale.search_isotropic_share(held_out, rng) <= most


def test_every_task_teaches_psi_at_any_size_and_q_is_chosen_on_others(monkeypatch):
    taught, solve = [], equation_4.solve
    monkeypatch.setattr(vocabularies, "_ENTRIES_SOLVED", 4 * 20**2)
    monkeypatch.setattr(equation_4, "solve", lambda *it: taught.append(it[0]) or solve(*it))
    learned()
    every, *halves = ({id(problem) for problem in each} for each in taught)
    assert len(every) == OLD["label"].nunique() // 2
    assert halves[0] | halves[1] == every and not halves[0] & halves[1]

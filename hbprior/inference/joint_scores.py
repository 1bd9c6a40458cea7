"""The joint posterior of any rows' scores, under a fit with random effects.

The rows join their tasks' labelled ones as rows whose sites say nothing, and the tasks are
integrated out as in the fit. Under one component, the scores are then

    their mean + (each task's own doubt, given the shared effects)
               + (what is left of the shared effects' doubt, once each task has adjusted to it)
               + (the effects of levels and times that no label has reached),

and those three are independent.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from hbprior.inference.batched_rows import joined, slices_of
from hbprior.inference.elimination import Elimination, scores_of
from hbprior.inference.joint_model import JointModel
from hbprior.inference.labelled import Labelled
from hbprior.inference.sites import Sites
from hbprior.latent.belief import NO_LABELS
from hbprior.latent.blocks import Block, Placement
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian
from hbprior.latent.markov import Chains
from hbprior.latent.prior import Prior

_VALUES_AT_ONCE, _VALUES_KEPT = 1_000_000, 30_000_000


class JointScores:
    """Row i of `rows` is of the task `task[i]`, and has `placements` in the blocks.

    `labelled` holds all those tasks' labelled rows, of which row j is of the task `owner[j]`.
    """

    def __init__(
        self,
        model: JointModel,
        labelled: Labelled,
        owner: np.ndarray,
        rows: np.ndarray,
        task: np.ndarray,
        placements: list[Placement],
    ) -> None:
        self._model, n_scores = model, model.n_scores
        self._sites = np.zeros((len(task), len(model.components), n_scores, n_scores + 1))
        if len(owner):
            assert labelled.sites is not None
            placements = [
                *map(Placement.joined, placements, model.evened_placements(labelled, owner))
            ]
            rows = np.vstack([rows, labelled.evened(model.prior).rows])
            self._sites = np.concatenate([self._sites, labelled.sites])
        self._rows = model.batched(rows, np.append(task, owner), placements)

        # Where each row that was asked about lies among the batches' rows.
        batches = self._rows.batches
        positions = [np.where(batch.real, batch.positions, len(rows)).ravel() for batch in batches]
        self._places = np.argsort(np.concatenate(positions), kind="stable")[: len(task)]
        # They come first in their tasks.
        is_asked = (batch.real & (batch.positions < len(task)) for batch in batches)
        self._most_asked = [int(in_batch.sum(axis=1).max()) for in_batch in is_asked]

    @property
    def n_values(self) -> int:
        """In one draw, with those of the labelled rows."""
        return len(self._model.components) * self._rows.n_values + self._model.effects.n_factors

    def _at_rows(self, values: np.ndarray) -> np.ndarray:
        """Values over all the batches' scores, as (rows, scores, columns)."""
        return values.reshape(-1, self._model.n_scores, values.shape[-1])[self._places]

    @cached_property
    def _eliminations(self) -> list[list[Elimination]]:
        """For each component, each batch's."""
        model, rows = self._model, self._rows

        def component(k: int, batch: int) -> tuple[Sites, np.ndarray]:
            rectangle = rows.batches[batch]
            stored = rectangle.take(self._sites[:, k]) * rectangle.real[..., None, None]
            return Sites.from_stored(stored), model.design(rows, batch, model.components[k])

        by_batch = (
            rows.eliminations(
                batch,
                [component(k, batch) for k in range(len(model.components))],
                model.local_process,
            )
            for batch in range(len(rows.batches))
        )
        return [*map(list, zip(*by_batch, strict=True))]

    @cached_property
    def _unreached(self) -> list[Chains]:
        """Each block's states, given the common factors."""
        return [rows.nodes.chains(rows.block.process) for rows in self._rows.blocks]

    def _shared(self, coefficients: np.ndarray | slice) -> np.ndarray:
        """What the shared effects add to the scores, for some of the (1 + factors), or for
        combinations of them.
        """
        states, weights = self._rows.known_states, self._model.mean_shift
        if isinstance(coefficients, slice):
            states, weights = states[:, coefficients], weights[:, coefficients]
        else:
            states, weights = states @ coefficients, weights @ coefficients
        return self._rows.known_design @ states + self._rows.scores_of(weights)

    def _factor_columns(self) -> Iterator[list[np.ndarray]]:
        """A few at a time, by batch."""
        at_once = max(_VALUES_AT_ONCE // self._rows.n_values, 16)
        for first in range(1, 1 + self._model.effects.n_factors, at_once):
            yield self._rows.split(self._shared(slice(first, first + at_once)))

    def block_means(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block, and what it adds to the rows' scores: (components, rows, scores)."""
        components = self._model.components
        for rows in self._rows.blocks:
            effects = rows.loadings(rows.block.process) @ rows.nodes.flat_means[:, :1]
            means = self._at_rows(rows.members @ effects)[..., 0]
            yield rows.block, np.stack([means] * len(components))
        if not (local := self._model.effects.local):
            return

        shared, by_component = self._rows.split(self._shared(slice(1))), []
        for component, eliminations in zip(components, self._eliminations, strict=True):
            by_batch = []
            for elimination, columns, from_shared in zip(
                eliminations, self._rows.rows, shared, strict=True
            ):
                prior_scores = scores_of(columns, component.mean[:, None]) + from_shared
                by_batch.append(elimination.local_means(elimination.solve(prior_scores)))
            by_component.append(self._at_rows(joined(by_batch))[..., 0])
        yield local, np.array(by_component)

    def covariances(self) -> np.ndarray:
        """(components, rows, scores, scores): those of each row's own scores."""
        by_batch = [[batch.covariances for batch in batches] for batches in self._eliminations]
        left_at_rows = [
            [*map(self._left_at_rows, batches, self._most_asked)] for batches in self._eliminations
        ]
        for columns in self._factor_columns():
            for of_component in zip(self._eliminations, left_at_rows, by_batch, strict=True):
                for elimination, left_of, total, change in zip(*of_component, columns, strict=True):
                    added = elimination.by_row(left_of(change))
                    total[:, : added.shape[1]] += added

        n_scores = self._model.n_scores
        flat = [
            np.concatenate([part.reshape(-1, n_scores) for part in parts]) for parts in by_batch
        ]
        covariances = np.array([*map(self._at_rows, flat)])
        for rows, chains in zip(self._rows.blocks, self._unreached, strict=True):
            loadings = rows.block.process.level_loadings
            by_node = chains.covariances.reshape(-1, *(len(loadings), n_scores) * 2)
            by_node = np.einsum("m,nmslu,l->nsu", loadings, by_node, loadings)
            covariances += (
                rows.multiplier[self._places, None] ** 2 * by_node[rows.node[self._places]]
            )
        return covariances

    def _left_at_rows(
        self, elimination: Elimination, n_asked: int
    ) -> Callable[[np.ndarray], np.ndarray]:
        """With fewer rows asked about than factors, it is quicker to solve for each row."""
        n_columns = n_asked * self._model.n_scores
        if n_columns >= self._model.effects.n_factors or n_columns * self.n_values > _VALUES_KEPT:
            return elimination.left_of
        return partial(np.matmul, elimination.left_in_first(n_asked))

    def covariance_times(self, component: int, values: np.ndarray) -> np.ndarray:
        """The covariance between all the rows' scores, times `values` (rows, scores, columns)."""
        eliminations, rows = self._eliminations[component], self._rows
        spread = np.zeros((rows.n_values // rows.n_scores, *values.shape[1:]))
        spread[self._places] = values
        spread = spread.reshape(rows.n_values, -1)

        pairs = zip(eliminations, rows.split(spread), strict=True)
        product = joined([elimination.covariance_times(part) for elimination, part in pairs])
        for columns in self._factor_columns():
            root = joined([*map(Elimination.left_of, eliminations, columns)])
            product += root @ (root.T @ spread)
        if rows.blocks:
            on_states = np.split(rows.known_design.T @ spread, self._ends)
            states = [*map(Chains.solve, self._unreached, on_states)]
            product += rows.known_design @ np.vstack(states)
        return self._at_rows(product)

    @property
    def _ends(self) -> list[int]:
        return [part.stop for part in slices_of([rows.size for rows in self._rows.blocks])[:-1]]

    def deviations(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """(components, rows, scores, draws) about the means. The components share their draws of
        the shared effects, so that each task may take its own from any of them.
        """
        rows = self._rows
        factors = rng.standard_normal((1 + self._model.effects.n_factors, n_draws))
        factors[0] = 0
        shared = rows.split(self._shared(factors))
        states = [
            chains.deviations(rng.standard_normal((chains.size, n_draws)))
            for chains in self._unreached
        ]
        unreached = rows.known_design @ np.vstack([np.empty((0, n_draws)), *states])

        def of_batch(elimination: Elimination, change: np.ndarray) -> np.ndarray:
            return elimination.left_of(change) + elimination.deviations(n_draws, rng)

        by_component = (joined([*map(of_batch, batches, shared)]) for batches in self._eliminations)
        return np.array([self._at_rows(values + unreached) for values in by_component])


def scores_and_weights(prior: Prior, labelled: Labelled) -> list[Gaussian]:
    """Before any label, under each component: the evened rows' scores, and then the weights."""
    assert prior.random_effects
    model = JointModel(prior, prior.family, prior.random_effects)
    readouts = np.eye(prior.layout.width)
    rows, n_labels = np.vstack([labelled.evened(prior).rows, readouts]), len(labelled.y)
    task = np.zeros(len(rows), int)
    of_labels = model.evened_placements(labelled, task[:n_labels])
    placements = map(Placement.joined, of_labels, model.placements(task[n_labels:], None, readouts))
    joint = JointScores(model, labelled, task[:0], rows, task, [*placements])
    from_blocks = np.sum([means[..., 0] for _, means in joint.block_means()], axis=0)
    return [
        Gaussian(
            rows @ gaussian.mean + from_blocks[k],
            Dense.of(joint.covariance_times(k, np.eye(len(rows))[:, None])[:, 0]),
        )
        for k, gaussian in enumerate(prior.mixture(NO_LABELS).components)
    ]

"""Figures of a posterior sample. Draws come as arrays of shape (chains, draws)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from hbprior.report.style import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    RED,
    canvas,
    legend_above,
    literal,
    name_rows,
    panels,
)

_RANK_BINS = 12


def traces(draws: Mapping[str, np.ndarray]) -> Figure:
    """Each quantity's trace, and beside it the histogram of each chain's ranks."""
    figure, axes = panels(len(draws), 2, 10, 0.5 + 1.35 * len(draws))
    for (name, chains), (left, right) in zip(draws.items(), axes.reshape(-1, 2), strict=True):
        ranks = stats.rankdata(chains).reshape(chains.shape) / chains.size
        for number, (chain, chain_ranks) in enumerate(zip(chains, ranks, strict=True)):
            colour = COLOURS[number % len(COLOURS)]
            left.plot(chain, color=colour, lw=0.4, alpha=0.7)
            density, edges = np.histogram(chain_ranks, _RANK_BINS, (0, 1), density=True)
            right.stairs(density, edges, color=colour, baseline=None)
        left.set_title(literal(name), fontsize=10, loc="left")
        right.axhline(1, color=GREY, lw=1, ls=":")
        right.set(yticks=[], ylim=(0, max(2, right.get_ylim()[1])))
    axes[-2].set_xlabel("Draw")
    axes[-1].set_xlabel("Rank among all draws")
    return figure


def energy(energies: np.ndarray) -> Figure:
    figure, ax = canvas(None)
    centred = energies - energies.mean(axis=1, keepdims=True)
    ax.hist(centred.ravel(), 40, density=True, color=BLUE, alpha=0.5, label="Energy")
    changes = np.diff(energies).ravel()
    ax.hist(changes, 40, density=True, color=ORANGE, alpha=0.5, label="Change per draw")
    ax.set(xlabel="Energy, centred", yticks=[])
    legend_above(ax)
    return figure


def forest(estimates: pd.DataFrame, label: str, *, log: bool = False) -> Figure:
    figure, ax = canvas(None, 5.4, 1.3 + 0.24 * len(estimates))
    rows = np.arange(len(estimates))
    ax.hlines(rows, estimates["low"], estimates["high"], color=BLUE)
    ax.plot(estimates["posterior"], rows, "o", ms=4, color=BLUE, label="Posterior")
    ax.plot(estimates["point"], rows, "x", color=RED, label="Point estimate")
    name_rows(ax, estimates["name"])
    ax.set(xlabel=label, xscale="log" if log else "linear")
    legend_above(ax)
    return figure


def predictive_check(observed: np.ndarray, replicated: np.ndarray, label: str) -> Figure:
    """A statistic of each task against its 90% range over replicated labels (draws, tasks)."""
    figure, ax = canvas(None)
    order = np.argsort(replicated.mean(axis=0))
    low, high = np.quantile(replicated[:, order], [0.05, 0.95], axis=0)
    places = np.arange(1, len(order) + 1)
    width, size = min(6, 280 / len(order)), 2.5 if len(order) > 50 else 5
    ax.vlines(places, low, high, color=BLUE, alpha=0.35, lw=width, label="Replicated, 90%")
    ax.plot(places, observed[order], "o", ms=size, color="black", label="Observed")
    ax.set(xlabel="Tasks, in order", ylabel=label, xticks=[])
    legend_above(ax)
    return figure


def pareto_k(values: np.ndarray) -> Figure:
    figure, ax = canvas(None)
    values = np.nan_to_num(values, posinf=1.5).clip(max=1.5)
    colours = np.where(values > 0.7, RED, BLUE)
    ax.scatter(np.arange(len(values)), values, 4, colours, alpha=0.5, lw=0)
    ax.axhline(0.7, color=RED, lw=1, ls=":")
    ax.set(xlabel="Row", ylabel="Pareto k (reliable below 0.7)")
    return figure


def covariance_entries(point: np.ndarray, posterior: np.ndarray) -> Figure:
    figure, ax = canvas(None)
    above = np.triu_indices(len(point), 1)
    if point[above].any():
        ax.scatter(point[above], posterior[above], 3, GREY, alpha=0.3, lw=0, label="Covariances")
    ax.scatter(np.diag(point), np.diag(posterior), 12, BLUE, lw=0, label="Variances")
    ax.axline((0, 0), slope=1, color=GREY, lw=1, ls=":")
    ax.set(xlabel="Point estimate of Σ", ylabel="Posterior predictive Σ")
    legend_above(ax)
    return figure

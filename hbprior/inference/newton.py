"""Damped Newton for smooth convex objectives, on NumPy's arrays or on JAX's."""

from collections.abc import Callable
from typing import NamedTuple

from hbprior.families.family import Values, namespace
from hbprior.inference.arrays import while_loop

MAX_STEPS = 200
_SUFFICIENT_DECREASE = 1e-4
_SHORTEST_STEP = 1e-14
_ROUNDING = 1e-13


class Minimum(NamedTuple):
    point: Values
    value: Values
    converged: Values
    steps: Values


def minimise(
    objective: Callable[[Values], Values],
    newton_step: Callable[[Values], tuple[Values, Values]],
    start: Values,
    *,
    tolerance: float | Values = 1e-16,
    max_steps: int = MAX_STEPS,
) -> Minimum:
    """Minimise f from `start`, halving each step until f falls enough.

    `newton_step(x)` gives the gradient g and the step s = -H⁻¹g. The solve has converged when
    the Newton decrement -gᵀs, about twice the gap to the minimum, is at most `tolerance` · f.
    That last step is still taken, which squares the error once more.

    Where f has axes, they are x's leading ones, and list problems that are solved side by side.
    """
    xp = namespace(start)

    def is_open(state: Minimum) -> Values:
        return ~state.converged & xp.isfinite(state.value)

    def advance(state: Minimum) -> Minimum:
        gradient, step = newton_step(state.point)
        decrement = -(gradient * step).reshape(*state.value.shape, -1).sum(axis=-1)
        # Close to the minimum, the decrease is smaller than the rounding error in f.
        ceiling = state.value + _ROUNDING * xp.abs(state.value)

        def moved(length: Values) -> Values:
            return state.point + ((length * is_open(state)).T * step.T).T

        def too_long(length: Values, value: Values) -> Values:
            enough = value <= ceiling - _SUFFICIENT_DECREASE * length * decrement
            return ~enough & (length > _SHORTEST_STEP) & is_open(state)

        def halve(trial: tuple[Values, Values]) -> tuple[Values, Values]:
            length = xp.where(too_long(*trial), trial[0] / 2, trial[0])
            return length, xp.asarray(objective(moved(length)))

        untried = xp.full_like(state.value, 2), xp.full_like(state.value, xp.inf)
        length, value = while_loop(xp, lambda trial: too_long(*trial).any(), halve, untried)
        converged = xp.abs(decrement) <= tolerance * xp.abs(state.value) + 1e-30
        # Large labels leave too few digits to reach that, and then a step gains nothing.
        converged |= (value >= state.value) & (xp.abs(decrement) <= 1e-9 * (1 + xp.abs(value)))
        return Minimum(moved(length), value, state.converged | converged, state.steps + 1)

    value = xp.asarray(objective(start))
    first = Minimum(start, value, xp.zeros(value.shape, bool), xp.asarray(0))
    return while_loop(
        xp, lambda state: is_open(state).any() & (state.steps < max_steps), advance, first
    )

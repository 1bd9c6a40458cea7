"""Damped Newton for smooth convex objectives, on NumPy's arrays or on JAX's."""

from collections.abc import Callable
from typing import NamedTuple

from hbprior.model.family import Values, namespace
from hbprior.solve.arrays import while_loop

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
    """
    xp = namespace(start)

    def unfinished(state: Minimum) -> Values:
        return ~state.converged & (state.steps < max_steps) & xp.isfinite(state.value)

    def advance(state: Minimum) -> Minimum:
        gradient, step = newton_step(state.point)
        decrement = -xp.vdot(gradient, step)
        # Close to the minimum, the decrease is smaller than the rounding error in f.
        ceiling = state.value + _ROUNDING * xp.abs(state.value)

        def too_long(trial: tuple[Values, Values]) -> Values:
            length, value = trial
            enough = value <= ceiling - _SUFFICIENT_DECREASE * length * decrement
            return ~enough & (length > _SHORTEST_STEP)

        def halve(trial: tuple[Values, Values]) -> tuple[Values, Values]:
            length = trial[0] / 2
            return length, objective(state.point + length * step)

        length, value = while_loop(xp, too_long, halve, (xp.asarray(2.0), xp.asarray(xp.inf)))
        converged = xp.abs(decrement) <= tolerance * xp.abs(state.value) + 1e-30
        # Large labels leave too few digits to reach that, and then a step gains nothing.
        converged |= (value >= state.value) & (xp.abs(decrement) <= 1e-9 * (1 + xp.abs(value)))
        return Minimum(state.point + length * step, value, converged, state.steps + 1)

    first = Minimum(start, objective(start), xp.asarray(False), xp.asarray(0))
    return while_loop(xp, unfinished, advance, first)

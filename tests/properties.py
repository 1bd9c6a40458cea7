"""What the property tests share: the same few examples on every run."""

from hypothesis import HealthCheck, Phase, settings


def seeded(n_examples):
    return settings(
        max_examples=n_examples,
        derandomize=True,
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )

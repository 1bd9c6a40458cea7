import pickle
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

import hbprior


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif is_dataclass(value):
        yield from arrays_in(tuple(getattr(value, each.name) for each in fields(value)))
    elif isinstance(value, tuple):
        yield from (array for each in value for array in arrays_in(each))


@pytest.mark.parametrize("name", ["table_prior", "review_prior"])
def test_a_priors_arrays_are_read_only_however_it_was_made(name, request, tmp_path):
    (prior := request.getfixturevalue(name)).save(tmp_path / "prior")
    for each in (prior, hbprior.load(tmp_path / "prior"), pickle.loads(pickle.dumps(prior))):
        assert {array.flags.writeable for array in arrays_in(each)} == {False}


def test_a_stated_prior_does_not_follow_the_callers_array():
    prior = hbprior.GaussianPrior(mean := np.ones(2), 1)
    mean[:] = 5
    assert prior.effects()["mean"].tolist() == [1, 1]

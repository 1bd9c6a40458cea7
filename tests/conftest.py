import gc
import os
import sys
from pathlib import Path

import pytest

import hbprior
from hbprior.papers.raina import wordnet
from tests import simulated


def pytest_configure(config):
    """The workers have a core each, and share what JAX compiles with each other and commands."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".jax_cache"))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in (item for item in items if item.get_closest_marker("slow")):
            item.add_marker(pytest.mark.skip(reason="slow; add --slow"))


@pytest.fixture(scope="module", autouse=True)
def release_compiled_code():
    """Each jitted shape maps memory, and Linux ends a process that has 65,530 maps."""
    yield
    maps = Path("/proc/self/maps")
    if "jax" in sys.modules and maps.exists() and maps.read_text().count("\n") > 30_000:
        sys.modules["jax"].clear_caches()
        gc.collect()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests")
    parser.addoption("--require-data", action="store_true", help="fail rather than skip")


@pytest.fixture(scope="session")
def need(request):
    def check(present, reason):
        if not present:
            (pytest.fail if request.config.getoption("--require-data") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data(need):
    folder = os.environ.get("HBPRIOR_DATA")
    need(folder and Path(folder).is_dir(), "set HBPRIOR_DATA to the folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def with_wordnet(need):
    need(wordnet.is_installed(), "set NLTK_DATA to a folder with WordNet")


@pytest.fixture(scope="session")
def encoder(need):
    need(name := os.environ.get("HBPRIOR_TEST_ENCODER"), "set HBPRIOR_TEST_ENCODER to download one")
    return name


@pytest.fixture(scope="session")
def table_prior():
    return simulated.learn(simulated.meetings())


@pytest.fixture
def person():
    """A simulated researcher whom `table_prior` has not seen."""
    return simulated.meetings(researchers=1, military=0, random_state=99)[:2]


@pytest.fixture(scope="session")
def text_prior():
    old = simulated.old_documents()
    return hbprior.learn_prior(old["text"], old["label"])


@pytest.fixture(scope="session")
def review_prior():
    old = simulated.reviews("music", "cars", "garden")
    return hbprior.learn_prior(old["text"], old["label"], task=old["task"])


@pytest.fixture
def topic_task():
    rows = simulated.documents("space", "cooking", seed=1)
    return rows["text"], rows["label"]

import gc
import os

import pytest
import torch
from hypothesis import settings

import ltxchain
from ltxchain.chain.recipe_choice import recipe_for
from ltxchain.memory.device import Device
from tests.support import checkpoints, recipes

os.environ["HF_HUB_OFFLINE"] = "1"  # for child processes; the fixture below sees to this one
os.environ.pop("LTXCHAIN_SERVER", None)  # which would send the renders to a developer's own server
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These start first, so that both workers end together. Each takes about a minute or more.
LONGEST_FILES = [
    "placement/test_forecast.py",
    "kernels/test_triton_code.py",
    "pipeline/test_launch.py",
    "pipeline/test_revising.py",
    "demo/test_demo.py",
    "placement/test_placement.py",
    "work/test_resume.py",
    "pipeline/test_film.py",
    "test_benchmarks.py",
    "pipeline/test_rough_use.py",
    "work/test_sources.py",
    "tuning/test_compile.py",
]


def pytest_configure(config):
    """LTXCHAIN_TEST_BF16=native or emulated runs the tests as on such a CPU, where `auto` chooses otherwise."""
    if answer := os.environ.get("LTXCHAIN_TEST_BF16"):
        if answer not in ("native", "emulated"):
            raise pytest.UsageError(f"LTXCHAIN_TEST_BF16 must be native or emulated, not {answer!r}.")
        Device.emulates_bf16 = property(lambda device: device.is_cpu and answer == "emulated")
        folders = str(config.rootpath / "tests/other_cpu"), os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))  # for child processes


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    places = {config.rootpath / "tests" / name: place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _private_cache_and_no_hub(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LTXCHAIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        yield


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """Closing a pipeline collects garbage. This spares it the million objects of the libraries and earlier modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def conformance_files(tmp_path_factory):
    return checkpoints.write_conformance_model(tmp_path_factory.mktemp("conformance"))


@pytest.fixture(scope="session")
def real_files(tmp_path_factory):
    return checkpoints.write_real_headers(tmp_path_factory.mktemp("real"))


@pytest.fixture(scope="module")
def two_steps():
    """For a module of tests of plumbing."""
    with pytest.MonkeyPatch.context() as patch:
        recipes.shorten(patch)
        yield


@pytest.fixture
def two_steps_here(monkeypatch):
    """For one such test in another module."""
    recipes.shorten(monkeypatch)


@pytest.fixture
def whole_recipe(monkeypatch):
    """For a test in such a module that needs the real steps."""
    monkeypatch.setattr("ltxchain.chain.workload.recipe_for", recipe_for)


@pytest.fixture(scope="session")
def demo():
    with ltxchain.load("demo", device="cpu") as pipeline:
        yield pipeline

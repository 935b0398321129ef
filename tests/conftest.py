import os
import tempfile
from pathlib import Path

os.environ["SPACE_CACHE"] = (_scratch := tempfile.TemporaryDirectory()).name
os.environ["GRADIO_TEMP_DIR"] = os.path.join(_scratch.name, "gradio")
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    os.environ["OMP_NUM_THREADS"] = str(max(1, os.cpu_count() // int(workers)))

import pytest
from hypothesis import settings

from benchmarks.random_models import save_retriever, save_vlm
from space_demo import Settings, Space
from space_demo.config import Hosting
from tests.helpers import as_smolvlm2, make_pool
from tests.hub import pretend_hub

os.environ["SPACE_CALIBRATION"] = str(make_pool(Path(_scratch.name, "general"), each=1, seed=2))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The real models take longest, so one worker starts on them at once."""
    items.sort(key=lambda item: not item.get_closest_marker("real"))


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    made = {family: save_vlm(root / family, family) for family in ("idefics3", "llava", "internvl")}
    made["smolvlm"] = as_smolvlm2(made["idefics3"], root / "smolvlm")
    return made | {"retriever": save_retriever(root / "retriever")}


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    return make_pool(tmp_path_factory.mktemp("fruit") / "pool")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return make_pool(tmp_path_factory.mktemp("fruit") / "test", seed=1)


@pytest.fixture(scope="session")
def photo(photos):
    return photos / "mango" / "0.png"


@pytest.fixture(scope="session")
def space(models):
    return Space(models["idefics3"], retriever=models["retriever"])


@pytest.fixture(scope="session")
def erasure(space, pool):
    return space.erase("mango", pool, settings=Settings("space", steps=3))


@pytest.fixture(scope="session")
def hosting(models, pool, photos):
    return Hosting(model=models["idefics3"], retriever=models["retriever"], pools=str(pool), photos=str(photos))


@pytest.fixture(scope="session")
def real():
    return Space(quantize="none")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with pretend_hub(monkeypatch, tmp_path / "hub") as pretended:
        yield pretended

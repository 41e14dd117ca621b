import gc
import os
import signal
from pathlib import Path

import pytest

from tests.browser import browser, open_page  # noqa: F401

# Workers share the cores; torch's own threads would only fight over them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# At Python's own threshold, a fifth of the time that PyTorch takes to import goes on searching its objects for cycles.
gc.set_threshold(50_000)

TESTS = Path(__file__).parent
#: Every test under these is marked `slow`. Mark any other with `@pytest.mark.slow`.
SLOW_PATHS = [
    TESTS / path
    for path in (
        # These import PyTorch and MMDetection.
        *("data_plugins", "gpu", "models", "study", "test_torch_metric.py"),
        *("predict/test_amp.py", "predict/test_makers.py", "predict/test_networks.py", "predict/test_stress.py"),
        # These simulate many audits.
        *("measures/test_calibration.py", "test_known_answers.py"),
        # These start servers or other processes, or draw every plot.
        *("annotate/test_server.py", "formats/test_hostile_files.py", "report/test_folder.py"),
    )
]
#: So is every test that needs Chromium, the real data, a run of the demo or PyTorch.
SLOW_FIXTURES = {"browser", "real_data", "demo", "torch"}
#: A worker takes a whole file at a time. These go first and the quick files last, so that both workers end together.
LONGEST = [
    TESTS / path
    for path in ("test_docs.py", "study/test_running.py", "measures/test_calibration.py", "models/test_ranks.py")
]


def is_slow(path):
    return any(path.is_relative_to(slow) for slow in SLOW_PATHS)


def pytest_configure(config):
    if gone := [path for path in SLOW_PATHS + LONGEST if not path.exists()]:
        raise pytest.UsageError(f"{gone[0]} does not exist. Correct the lists in tests/conftest.py.")


def pytest_ignore_collect(collection_path, config):
    """Collecting the slow tests only to deselect them would still import PyTorch."""
    return True if config.option.markexpr == "not slow" and is_slow(collection_path) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.path) or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    slow_files = (item.path for item in items if item.get_closest_marker("slow"))
    places = {path: place for place, path in enumerate(dict.fromkeys([*LONGEST, *slow_files]))}
    items.sort(key=lambda item: places.get(item.path, len(places)))


def pytest_collection_finish():
    """What is imported by now stays to the end, so no `gc.collect()` need search it."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell's background job starts with SIGINT ignored, and so would every process that a test starts."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def torch():
    """For a test in a module whose other tests do without it."""
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real test data, which is not ours to ship."""
    folder = os.environ.get("PI_MMDET_TEST_DATA")
    if not folder:
        pytest.skip("PI_MMDET_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache of parsed labels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PI_MMDET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def lean_environment(tmp_path_factory, private_cache):
    """For a new process that imports MMDetection, which then starts and ends in half the time."""
    folder = tmp_path_factory.mktemp("lean")
    # MMDetection imports these wherever they are installed.
    for package in ("transformers", "albumentations", "sklearn", "timm"):
        (folder / f"{package}.py").write_text("raise ImportError")
    (folder / "sitecustomize.py").write_text("import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze)")
    paths = [str(folder), str(TESTS.parent), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}

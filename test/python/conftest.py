"""Fixtures for all Python tests, and the choice of their targets."""

import zlib
from typing import NamedTuple

import pytest

import heddle as hd

SIMULATORS = [name for name in hd.targets() if name.startswith("sim:")]
GPUS = [name for name in hd.targets() if name != "cpu" and name not in SIMULATORS]
SAMPLED = [name for name in SIMULATORS if name != "sim:sm_90"]


def pytest_addoption(parser):
    parser.addoption(
        "--targets",
        help="'all', or names with commas between them. By default a test runs on cpu, sim:sm_90, "
        "each GPU that is present, and one other simulator.",
    )
    parser.addoption(
        "--models", action="store_true", help="also compiles more architectures, and real weights"
    )
    parser.addoption("--seed", default="0", help="deals the other simulators out to the tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: slow, so it runs only when --targets is given")
    if config.option.targets not in (None, "all"):
        for name in config.option.targets.split(","):
            try:
                hd.devices(name)
            except hd.LaunchError as error:
                raise pytest.UsageError(error) from None


def pytest_generate_tests(metafunc):
    absent = pytest.param("gpu", marks=pytest.mark.skip(reason="needs a GPU"))
    names = ["cpu", *SIMULATORS, *(GPUS or [absent])]
    if metafunc.config.option.targets not in (None, "all"):
        names = metafunc.config.option.targets.split(",")
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", names, indirect=True)
    if "simulator" in metafunc.fixturenames:
        metafunc.parametrize("simulator", [x for x in names if x in SIMULATORS], indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_dealt(item):
        if item.get_closest_marker("thorough"):
            return False
        params = item.callspec.params if hasattr(item, "callspec") else {}
        name = params.get("target") or params.get("simulator")
        if name not in SAMPLED:
            return True
        test = f"{config.option.seed} {item.nodeid.replace(name, '')}"
        return name == SAMPLED[zlib.crc32(test.encode()) % len(SAMPLED)]

    if config.option.targets is None:
        config.hook.pytest_deselected(items=[item for item in items if not is_dealt(item)])
        items[:] = filter(is_dealt, items)


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Keeps the user's cache and settings out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEDDLE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HEDDLE_VERIFY_EACH", "1")
        patch.delenv("HEDDLE_TARGET", raising=False)
        patch.delenv("HEDDLE_LOG", raising=False)
        yield


@pytest.fixture
def target(request):
    """Runs the test once on each target, with host arrays, and gives the target's name."""
    with hd.target(request.param):
        yield request.param


@pytest.fixture
def simulator(request):
    """Like `target`, for the `sim:` targets alone."""
    with hd.target(request.param):
        yield request.param


@pytest.fixture
def graph_compiles(monkeypatch, capsys):
    """A function that returns why each graph was compiled or loaded since it was last called."""
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    return lambda: [line for line in capsys.readouterr().err.splitlines() if " the graph " in line]


class Launch(NamedTuple):
    kernel: hd.Kernel
    grid: tuple
    args: tuple
    kwargs: dict
    target: str

    def ir(self):
        return self.kernel._ir(self.target, self.args, self.kwargs)

    def compile(self):
        target = self.target.removeprefix("sim:")
        return self.kernel.compile(*self.args, target=target, **self.kwargs)


@pytest.fixture
def launches(monkeypatch, request):
    """Collects the launches that the test's `simulator`, or else Hopper, would get. None runs."""
    seen, target = [], "sim:sm_90"
    if "simulator" in request.fixturenames:
        target = request.getfixturevalue("simulator")

    def launcher(kernel, grid):
        return lambda *args, **kwargs: seen.append(Launch(kernel, grid, args, kwargs, target))

    monkeypatch.setattr(hd.Kernel, "__getitem__", launcher)
    with hd.target(target):
        yield seen

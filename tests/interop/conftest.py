"""The fixtures of the suite, and its options."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from harness.brokers import Ktrial, serve_kafka, serve_ktrial
from harness.catalog import Client
from harness.driver import Driver
from harness.explorations import Explorations, Result
from harness.observer import Observer
from harness.table import CompatibilityTable

# Under the consumer protocol the broker sets these, and a killed member would linger for 45 s.
QUICK_CONSUMER_PROTOCOL = [
    *("--set", "group.consumer.session.timeout.ms=6000"),
    *("--set", "group.consumer.min.session.timeout.ms=6000"),
    *("--set", "group.consumer.heartbeat.interval.ms=500"),
    *("--set", "group.consumer.min.heartbeat.interval.ms=500"),
]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--full", action="store_true", help="run every client, and write the compatibility table"
    )
    parser.addoption("--rounds", type=int, default=1, help="explore each worker this many times")
    parser.addoption("--together", type=int, default=12, help="how many explorations run at once")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "round_number" in metafunc.fixturenames:
        metafunc.parametrize("round_number", range(1, metafunc.config.option.rounds + 1))


def pytest_configure(config: pytest.Config) -> None:
    if config.option.full:
        config.pluginmanager.register(CompatibilityTable())


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.option.full:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session", params=["ktrial", "apache"])
def broker(request: pytest.FixtureRequest) -> Iterator[str]:
    """A bootstrap address. A test that asks for it runs on ktrial and on Apache Kafka."""
    flags = QUICK_CONSUMER_PROTOCOL if request.config.option.full else []
    if request.param == "ktrial":
        with serve_ktrial(*flags) as server:
            yield server.bootstrap
    else:
        with serve_kafka(*flags) as bootstrap:
            yield bootstrap


@pytest.fixture
def observer(broker: str) -> Iterator[Observer]:
    observer = Observer(broker)
    with observer.admin:
        yield observer


@pytest.fixture
def start_driver(client: Client, broker: str) -> Iterator[Callable[[], Driver]]:
    """Starts a process of the client under test, to be killed when the test ends."""
    with ExitStack() as drivers:
        yield lambda: drivers.enter_context(Driver(*client.command(), broker))


@pytest.fixture
def ktrial() -> Iterator[Callable[..., Ktrial]]:
    """Starts a ktrial for one test alone: `server = ktrial("--brokers", "3")`."""
    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(serve_ktrial(*flags))


@pytest.fixture(scope="module")
def explorations(request: pytest.FixtureRequest) -> Iterator[Explorations]:
    """Starts the explorations of all the module's chosen tests, since each mostly waits."""
    with Explorations(request.config.option.together) as started:
        for item in request.session.items:
            if item.module is request.module and (mark := item.get_closest_marker("explores")):
                started.start(item.nodeid, *mark.args, **mark.kwargs)
        yield started


@pytest.fixture
def explored(request: pytest.FixtureRequest, explorations: Explorations) -> Result:
    """The result of the exploration that the test's `explores` mark describes."""
    return explorations.result(request.node.nodeid)

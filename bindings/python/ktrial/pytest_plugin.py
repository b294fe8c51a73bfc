"""The `kafka_cluster` fixture. pytest loads this module by itself."""

from collections.abc import Generator, Iterator

import pytest

from ktrial import Cluster

_CLUSTER = pytest.StashKey[Cluster]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "kafka_cluster(...): the arguments of the test's ktrial.Cluster"
    )


@pytest.fixture
def kafka_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A new ktrial cluster for this test alone.

    The test fails if a fault rule never fired, or if it made a promise, never asked for the
    verdict, and the promise is not known to have held.
    """
    marker = request.node.get_closest_marker("kafka_cluster")
    if marker and marker.args:
        pytest.fail(
            "the kafka_cluster marker takes only brokers=, topics= and other named arguments"
        )
    with Cluster(**(marker.kwargs if marker else {})) as cluster:
        request.node.stash[_CLUSTER] = cluster
        yield cluster


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if cluster := _running_cluster(item):
        try:
            cluster.check()
        except AssertionError as problem:
            raise pytest.fail.Exception(str(problem), pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (cluster := _running_cluster(item)):
        report.sections.append(("ktrial state", cluster.state()["text"]))
        report.sections.append(("ktrial verdict", cluster.verdict().text))
        if log := cluster._server.log():
            report.sections.append(("ktrial log", log))
    return report


def _running_cluster(item: pytest.Item) -> Cluster | None:
    cluster = item.stash.get(_CLUSTER, None)
    return cluster if cluster and cluster._server.running else None

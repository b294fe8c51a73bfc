"""A pytest plugin that writes the compatibility table in docs/clients.md."""

import re
from collections import defaultdict
from collections.abc import Generator

import pytest

from harness import REPOSITORY
from harness.catalog import KAFKA_VERSION, Client

PAGE = REPOSITORY / "docs/clients.md"
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


class CompatibilityTable:
    def __init__(self) -> None:
        self._tests: defaultdict[Client, list[pytest.Function]] = defaultdict(list)
        self._passed: set[pytest.Item] = set()
        self._unfinished: set[pytest.Item] = set()

    def pytest_itemcollected(self, item: pytest.Function) -> None:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if {"client", "broker"} <= parameters.keys():
            self._tests[parameters["client"]].append(item)
            self._unfinished.add(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and report.passed:
            self._passed.add(item)
        if report.when == "teardown":
            self._unfinished.discard(item)
        return report

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        # A part of the suite must not pass for the whole.
        whole_suite = terminalreporter.config.args_source != pytest.Config.ArgsSource.ARGS
        if whole_suite and self._tests and not self._unfinished:
            PAGE.write_text(_TABLE.sub(lambda _: self._render(), PAGE.read_text()))
            terminalreporter.write_line(f"wrote the compatibility table in {PAGE}")

    def _render(self) -> str:
        rows = [["Client", "Version", "Scenarios", f"Kafka {KAFKA_VERSION}", "ktrial"], ["---"] * 5]
        for client in sorted(self._tests, key=lambda client: client.name):
            tests = self._tests[client]
            results = [self._result(tests, broker) for broker in ("apache", "ktrial")]
            rows.append([client.name, client.version(), _scenarios(tests), *results])
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)

    def _result(self, tests: list[pytest.Function], broker: str) -> str:
        tests = [test for test in tests if test.callspec.params["broker"] == broker]
        failed = [test for test in tests if test not in self._passed]
        score = f"{len(tests) - len(failed)} of {len(tests)}"
        return f"{score}; **fails** {_scenarios(failed)}" if failed else score


def _scenarios(tests: list[pytest.Function]) -> str:
    names = dict.fromkeys(test.get_closest_marker("scenario").args[0] for test in tests)
    return ", ".join(names)

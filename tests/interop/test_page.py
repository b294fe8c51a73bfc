"""The timeline page, in headless Chromium."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import DEADLINE_S, REPOSITORY, builds
from harness.brokers import ktrial_binary


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=builds.system_program("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test if the page throws, or asks for anything but itself."""
    trouble = []
    with browser.new_page(viewport={"width": 1300, "height": 900}) as page:
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda asked: asked.is_navigation_request() or trouble.append(asked))
        yield page
    assert trouble == []


def write(server, topic, keys, transaction=None):
    records = [{"key": key} for key in keys]
    server.control(f"/topics/{topic}/records", {"records": records, "transaction": transaction})


def test_a_failure_shows_its_transactions_fault_and_records(page, tmp_path):
    worker = REPOSITORY / "examples/workers/python/flawed_offsets_outside.py"
    flags = ["--records=orders:6", "--exactly-once=orders:invoices", "--only=kill_after:EndTxn:1"]
    report = tmp_path / "report.html"
    command = [ktrial_binary(), "explore", *flags, "--html", report, "--", sys.executable, worker]
    assert subprocess.run(command, timeout=DEADLINE_S).returncode == 1

    page.goto(report.as_uri())

    expect(page.locator("#outcome")).to_have_text("broken")
    expect(page.locator("#caption")).to_contain_text("killed after EndTxn #1 was applied")
    expect(page.locator("svg .name")).to_have_text(["rdkafka", "cluster", "invoices-0", "orders-0"])
    assert page.locator(".bar.committed").count() >= 2
    assert page.locator(".cell.committed.evidence").count() >= 2
    page.locator("circle.fault").first.click()
    expect(page.locator("#rows .chosen")).to_contain_text("EndTxn #1 commit (held)")


def test_the_control_url_shows_each_fate_and_the_stable_offset(page, ktrial):
    server = ktrial("--topic", "orders")
    for transaction in ["committed", "aborted", "open", None]:
        write(server, "orders", ["key"], transaction)

    page.goto(server.control_url)

    kinds = page.locator(".cell").evaluate_all("cells => cells.map(cell => cell.classList[1])")
    assert kinds == ["committed", "commit", "aborted", "abort", "open", "plain"]
    expect(page.locator("svg")).to_contain_text("stable 4, end 6")
    assert page.locator(".bar").count() == 3


def test_what_clients_send_stays_text(page, ktrial):
    markup = "</script><img src=x onerror=alert(1)><!--"
    server = ktrial("--topic", "orders", "--topic", "invoices")
    server.control("/promises", {"exactly_once": "orders:invoices"})
    server.control("/operations/note", {"text": markup})
    write(server, "orders", [markup])
    write(server, "invoices", [markup, markup])

    page.goto(server.control_url)

    expect(page.locator("#report")).to_contain_text(markup)
    expect(page.locator("#rows")).to_contain_text(markup)
    assert page.locator("img").count() == 0


def test_a_hundred_thousand_steps_draw_only_what_is_in_view(page, ktrial):
    server = ktrial("--topic", "orders:4")
    write(server, "orders", map(str, range(100_000)))
    server.control("/operations/note", {"text": "the last step"})

    page.goto(server.control_url)

    expect(page.locator("#range")).to_have_text("steps 1\N{EN DASH}100001 of 100001")
    assert page.locator("*").count() < 5000
    page.locator("#steps").evaluate("list => list.scrollTop = list.scrollHeight")
    page.locator("#rows .fault").click()
    expect(page.locator("#range")).to_have_text("steps 99802\N{EN DASH}100001 of 100001")
    page.get_by_label("Zoom in").click()
    expect(page.locator("#range")).to_have_text("steps 99852\N{EN DASH}99951 of 100001")

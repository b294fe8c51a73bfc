"""The timeline page, in headless Chromium."""

import json
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import DEADLINE_S, REPOSITORY, builds
from harness.brokers import ktrial_binary
from harness.workers import WORKERS

OFFSETS_OUTSIDE = [sys.executable, REPOSITORY / "examples/workers/python/flawed_offsets_outside.py"]
MARKUP = "</script><img src=x onerror=alert(1)><!--"
# The list draws only the rows that are in view.
TALL_WINDOW = {"width": 1900, "height": 2400}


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


def explore(page, directory, fault, worker):
    """Opens the page of a failure, and returns what the JSON report says of it."""
    html, report = directory / "report.html", directory / "report.json"
    flags = ["--records=orders:6", "--exactly-once=orders:invoices", f"--only={fault}"]
    command = [ktrial_binary(), "explore", *flags, "--html", html, "--json", report, "--", *worker]
    assert subprocess.run(command, timeout=DEADLINE_S).returncode == 1
    page.goto(html.as_uri())
    return json.loads(report.read_text())["failures"][0]


def after(script, worker):
    """The worker, started by a shell that first runs `script`."""
    return ["sh", "-c", f'{script}; exec "$@"', "sh", *worker]


def test_a_failure_shows_its_transactions_fault_records_and_output(page, tmp_path):
    page.set_viewport_size(TALL_WINDOW)

    # The run may end at the first duplicate, so an offset must be committed before the kill.
    failure = explore(page, tmp_path, "kill_after:EndTxn:2", OFFSETS_OUTSIDE)

    expect(page.locator("#outcome")).to_have_text("broken")
    expect(page.locator("#caption")).to_contain_text("killed after EndTxn #2 was applied")
    lanes = ["instance 1", "cluster", "committed offsets", "invoices-0", "orders-0"]
    expect(page.locator("svg .name")).to_have_text(lanes)
    expect(page.locator(".cell.plain", has_text="orders-0 to 2: no transaction")).to_have_count(1)
    assert page.locator(".bar.committed").count() >= 2
    assert page.locator(".cell.committed.evidence").count() >= 2
    page.locator("circle.fault").first.click()
    expect(page.locator("#rows .chosen")).to_contain_text("EndTxn #2 commit (held)")

    billed, killed = "billing orders-3", "the worker was killed"
    rows = page.locator("#rows div").all_text_contents()
    story = [words for row in rows for words in [billed, killed] if words in row]
    assert story == [billed, killed, billed]
    page.locator("rect.output").first.dispatch_event("pointerdown")
    expect(page.locator("#rows .chosen")).to_contain_text("billing orders-1")
    page.get_by_label("with the worker's output").uncheck()
    expect(page.locator("#rows")).not_to_contain_text(billed)

    page.locator("#replay code").click()
    assert page.evaluate("getSelection().toString()") == failure["replay"]


def test_a_zombie_and_its_successor_each_have_a_lane(page, tmp_path):
    page.set_viewport_size(TALL_WINDOW)
    worker = after("echo starting", WORKERS["unfenced-zombie"].command())

    failure = explore(page, tmp_path, "zombie", worker)

    expect(page.locator("svg .name")).to_contain_text(["instance 1", "instance 2", "cluster"])
    page.locator("#steps").evaluate("list => list.scrollTop = 0")
    expect(page.locator("#rows .output", has_text="starting")).to_contain_text(
        ["[instance 1]", "[instance 2]"]
    )
    for instance in [1, 2]:
        expect(page.locator("#report")).to_contain_text(f"[instance {instance}] rdkafka: Produce")
    heights = page.locator(".bar").evaluate_all("bars => bars.map(bar => bar.y.baseVal.value)")
    assert len(set(heights)) == 2
    steps = failure["verdict"]["findings"][0]["steps"]
    assert {step["instance"] for step in steps if step["client"]} == {1, 2}


def test_what_a_worker_prints_stays_text_and_loses_its_colour(page, tmp_path):
    page.set_viewport_size(TALL_WINDOW)
    script = f"seq 1500; printf '\\033[32m%s\\033[0m\\n' {shlex.quote(MARKUP)}"

    failure = explore(page, tmp_path, "kill_after:EndTxn:1", after(script, OFFSETS_OUTSIDE))

    page.locator("#steps").evaluate("list => list.scrollTop = list.scrollHeight")
    row = page.locator("#rows .output", has_text=MARKUP)
    assert row.text_content().endswith(f"\N{BOX DRAWINGS LIGHT VERTICAL} {MARKUP}")
    assert page.locator("#replay code").text_content() == failure["replay"]
    assert page.locator("img").count() == 0
    expect(page.locator("#cut")).to_be_visible()
    assert len(failure["output"]) == 200
    assert f"\x1b[32m{MARKUP}\x1b[0m" in failure["output"]


def test_a_search_that_settled_nothing_is_not_shown_as_held(page, tmp_path):
    report = tmp_path / "report.html"
    flags = ["--records=orders:6", "--exactly-once=orders:invoices", "--only=kill_after:EndTxn:99"]
    command = [ktrial_binary(), "explore", *flags, "--html", report, "--", *OFFSETS_OUTSIDE]
    subprocess.run(command, timeout=DEADLINE_S)

    page.goto(report.as_uri())

    expect(page.locator("#report")).to_contain_text("verdict: held")
    expect(page.locator("#outcome")).to_have_text("inconclusive")


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (2560, 1440)])
def test_the_page_fills_the_window(page, ktrial, width, height):
    server = ktrial("--topic", "orders:40")
    write(server, "orders", map(str, range(1000)))
    page.set_viewport_size({"width": width, "height": height})

    page.goto(server.control_url)

    box = page.locator("#steps").bounding_box()
    assert width - 30 < box["x"] + box["width"] <= width
    assert height - 30 < box["y"] + box["height"] <= height
    expect(page.locator("#replay")).to_be_hidden()
    expect(page.locator("#with-output")).to_be_hidden()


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
    server = ktrial("--topic", "orders", "--topic", "invoices")
    server.control("/promises", {"exactly_once": "orders:invoices"})
    server.control("/operations/note", {"text": MARKUP})
    write(server, "orders", [MARKUP])
    write(server, "invoices", [MARKUP, MARKUP])

    page.goto(server.control_url)

    expect(page.locator("#report")).to_contain_text(MARKUP)
    expect(page.locator("#rows")).to_contain_text(MARKUP)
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

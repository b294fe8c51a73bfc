"""What real services do besides their work must not change their verdict."""

import pytest

from harness.examples import edited, example

AT_LEAST_ONCE = "--at-least-once=orders:invoices"
SUBSCRIBE = 'consumer.subscribe(["orders"])\n'

explores = pytest.mark.explores
pytestmark = pytest.mark.full


def starting_with(code):
    return edited("python/at_least_once", SUBSCRIBE, f"{code}\n{SUBSCRIBE}")


@explores(
    starting_with("assert ',' not in kafka['bootstrap.servers']"),
    AT_LEAST_ONCE,
    "--only=three_brokers:stop_broker:Produce",
)
def test_a_worker_that_takes_only_one_address_is_tried_on_three_brokers(explored):
    explored.assert_held()
    assert explored.report["hazards"]["stop_broker"]["not_reached"] == 0


@explores(
    starting_with("assert len(producer.list_topics().topics['invoices'].partitions) == 1"),
    AT_LEAST_ONCE,
    "--only=spread_output",
    "--only=kill_after:Produce:1",
)
def test_a_layout_that_the_worker_refuses_is_left_out(explored):
    explored.assert_held()
    assert "faults on spread_output" in " ".join(explored.report["not_checked"])


# The name is the same in all the runs of one exploration, as a port would be.
TAKE_A_PORT = """
import socket
port = socket.socket(socket.AF_UNIX)
port.bind(f"\\0health-{os.getppid()}")
"""


@explores(
    starting_with(TAKE_A_PORT),
    AT_LEAST_ONCE,
    "--only=kill_after:Produce:1",
    "--only=three_brokers:move_leader:Produce:1",
    "--jobs=2",
)
def test_a_fixed_port_costs_no_variant(explored):
    explored.assert_held()
    assert "move_leader" in explored.report["hazards"]


HEARTBEAT_AND_BACK_OFF = """
import threading, time
threading.Timer(8, producer.produce, ["invoices", "alive", "heartbeat"]).start()
started = os.environ["KTRIAL_STATE_DIR"] + "/started"
if os.path.exists(started):
    time.sleep(10)
open(started, "w").close()
"""


@explores(starting_with(HEARTBEAT_AND_BACK_OFF), AT_LEAST_ONCE, "--only=kill_before:Produce:1")
def test_a_heartbeat_that_the_first_run_was_too_short_for_is_not_the_faults_doing(explored):
    explored.assert_held()
    assert "unexpected" in explored.warnings


INVENTS_AFTER_A_CRASH = """
started = os.environ["KTRIAL_STATE_DIR"] + "/started"
if os.path.exists(started):
    producer.produce("invoices", "half an invoice", "invented")
open(started, "w").close()
"""


@explores(starting_with(INVENTS_AFTER_A_CRASH), AT_LEAST_ONCE, "--only=kill_before:Produce:1")
def test_output_that_only_a_fault_brings_is(explored):
    assert "unexpected" in explored.violations


READ_A_CANARY = """
import threading, time
def sing():
    reader = Consumer(kafka | {"group.id": "health"})
    reader.subscribe(["canary"])
    while True:
        time.sleep(1)
        producer.produce("canary", "alive")
        if reader.poll(0.2):
            reader.commit(asynchronous=False)
threading.Thread(target=sing, daemon=True).start()
"""


@explores(
    starting_with(READ_A_CANARY),
    AT_LEAST_ONCE,
    "--topic=canary",
    "--only=kill_before:OffsetCommit:1",
    # Its pauses are then never long enough to end a run.
    "--settle=0.7",
)
def test_a_worker_that_never_stops_reading_its_own_canary_comes_to_an_end(explored):
    explored.assert_held()


@explores(example("python/flawed_commit_first"), AT_LEAST_ONCE, "--only=kill_before:Produce:1")
def test_a_loss_that_was_not_waited_out_says_what_it_assumes(explored):
    assert "lost" in explored.violations
    assert "give --patience" in explored.text


@explores(
    example("python/flawed_commit_first"),
    AT_LEAST_ONCE,
    "--only=kill_before:Produce:1",
    "--patience=1",
)
def test_one_that_was_does_not(explored):
    assert "lost" in explored.violations
    assert "give --patience" not in explored.text

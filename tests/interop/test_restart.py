"""The Java client's exactly-once worker, across a kill of the broker."""

from harness.brokers import ktrial_binary
from harness.catalog import JAVA
from harness.driver import Driver
from harness.process import Process


def test_a_worker_rides_through_a_restart_on_the_same_port(ktrial, tmp_path):
    flags = ["--data-dir", str(tmp_path), "--topic", "orders:3", "--topic", "invoices"]
    keys = [f"key{number:02}" for number in range(30)]
    server = ktrial(*flags)
    server.control("/topics/orders/records", {"records": [{"key": k, "value": k} for k in keys]})
    same_ports = [
        f"--port={server.bootstrap.rpartition(':')[2]}",
        f"--control-port={server.control_url.rpartition(':')[2]}",
    ]

    with Driver(*JAVA.command(), server.bootstrap) as worker:
        worker.work("billing", "billing", "orders", "classic")
        done = worker.relay("invoices")
        server.process.kill()
        with Process(ktrial_binary(), "serve", *same_ports, *flags) as successor:
            assert successor.read_line() == server.bootstrap
            worker.commit()
            while len(done) < len(keys):
                done += worker.relay("invoices")
                worker.commit()

            invoices = server.control("/topics/invoices/records")["records"]
            offsets = server.control("/groups/billing/offsets")["offsets"]

    assert sorted(invoice["key"] for invoice in invoices) == keys
    assert sum(position["offset"] for position in offsets) == len(keys)

"""A Quix Streams application that copies orders to invoices. Its argument is its guarantee."""

import os
import sys

from quixstreams import Application

app = Application(
    broker_address=os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    consumer_group="billing",
    auto_offset_reset="earliest",
    processing_guarantee=sys.argv[1],
    state_dir=os.environ["KTRIAL_STATE_DIR"],
)
app.dataframe(app.topic("orders")).to_topic(app.topic("invoices"))
app.run()

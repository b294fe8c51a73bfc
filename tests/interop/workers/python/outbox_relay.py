"""Correct, at least once: it marks a row of its outbox only after the acknowledgement.

With --mark-first it is flawed: a crash between the mark and the acknowledgement loses the row.
"""

import sys
import time

import billing
from outbox import Outbox

MARK_FIRST = "--mark-first" in sys.argv

outbox = Outbox()
for number in range(1, 7):
    outbox.add(str(number), b"orders-%d" % number, b'{"id":%d}' % number)

producer = billing.new_producer()
while True:
    for row_id, key, value in outbox.unsent():
        if MARK_FIRST:
            outbox.mark_sent(row_id)
            billing.deliver(producer, key, value)
        else:
            billing.deliver(producer, key, value)
            outbox.mark_sent(row_id)
    time.sleep(1)

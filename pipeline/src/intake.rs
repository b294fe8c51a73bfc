//! Reading from Kafka in transactions: a commit covers what was taken, not what was polled.

use std::collections::VecDeque;
use std::time::Duration;

use ktrial_client::{Consumer, Event, Message, Offsets, Position, Rebalance};
use tokio::time::{Instant, timeout_at};

use crate::{Error, Result};

/// The fetch for a replay may have to queue behind one that is waiting for new records.
const PATIENCE_FOR_REPLAY: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Intake {
    pub(crate) consumer: Consumer,
    polled: VecDeque<Message>,
    taken: Vec<Message>,
    /// Partitions are leaving. The next poll lets them go, so the transaction must end first.
    winding_up: bool,
    rewound: bool,
}

impl Intake {
    pub(crate) fn new(consumer: Consumer) -> Result<Self> {
        require_manual_commits(&consumer)?;
        Ok(Self {
            consumer,
            polled: VecDeque::new(),
            taken: Vec::new(),
            winding_up: false,
            rewound: false,
        })
    }

    /// The message that [`take`](Self::take) would take, if there is one by `deadline`.
    pub(crate) async fn peek(&mut self, mut deadline: Instant) -> Result<Option<Message>> {
        if std::mem::take(&mut self.rewound) {
            deadline += PATIENCE_FOR_REPLAY;
        }
        while self.polled.is_empty() && !self.winding_up {
            let Ok(event) = timeout_at(deadline, self.consumer.next_event()).await else { break };
            match event? {
                Event::Messages(messages) => self.polled = messages.into(),
                Event::Rebalance(Rebalance::Revoked(_)) => self.winding_up = !self.taken.is_empty(),
                // Others have those partitions now, so their offsets are not ours to commit.
                Event::Rebalance(Rebalance::Lost(_)) => self.taken.clear(),
                _ => {}
            }
        }
        Ok(self.polled.front().cloned())
    }

    pub(crate) fn take(&mut self) {
        self.taken.extend(self.polled.pop_front());
    }

    fn taken_offsets(&self) -> Offsets {
        self.taken
            .iter()
            .map(|message| (message.partition().clone(), message.offset() + 1))
            .collect()
    }

    pub(crate) async fn commit(&mut self) -> Result<()> {
        self.consumer.commit_offsets(&self.taken_offsets()).await?;
        self.taken.clear();
        self.winding_up = false;
        Ok(())
    }

    /// Seeks, where Flume keeps a queue to replay. A replay then needs a poll, which keeps the
    /// membership alive and drops whatever belongs to partitions that have moved.
    pub(crate) fn rewind(&mut self) {
        if self.taken.is_empty() {
            return;
        }
        let unfinished = self.taken.drain(..).chain(self.polled.drain(..)).rev();
        let firsts: Offsets =
            unfinished.map(|message| (message.partition().clone(), message.offset())).collect();
        for (partition, offset) in firsts {
            // It fails only for a partition that has gone, whose next owner starts from the commit.
            _ = self.consumer.seek(&partition, Position::Offset(offset));
        }
        (self.winding_up, self.rewound) = (false, true);
    }
}

pub(crate) fn require_manual_commits(consumer: &Consumer) -> Result<()> {
    match consumer.commits_automatically() {
        true => Err(Error::usage("auto_commit would pass undelivered records; leave it off")),
        false => Ok(()),
    }
}

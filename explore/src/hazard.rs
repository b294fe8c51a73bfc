//! The kinds of fault that are tried, and the variants of the input and cluster they are tried on.

use ktrial::Api;
use serde::{Deserialize, Serialize};

/// Declares an enum whose variants have names on the command line and in saved schedules.
macro_rules! named {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub(crate) enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.name() == name)
            }
        }
    };
}

named! {
    /// What is done at a request. Those that expose the commonest mistakes are listed, and so
    /// tried, first.
    Hazard {
        KillAfter = "kill_after",
        AbortableError = "abortable_error",
        KillBefore = "kill_before",
        KillAtSink = "kill_at_sink",
        StallThenKill = "stall_then_kill",
        PartitionDown = "partition_down",
        FinalError = "final_error",
        FirstPartRefused = "first_part_refused",
        LastPartRefused = "last_part_refused",
        LastingRefusal = "lasting_refusal",
        Timeout = "timeout",
        Evict = "evict",
        Rebalance = "rebalance",
        LateResponse = "late_response",
        Stall = "stall",
        LastingError = "lasting_error",
        LoseTail = "lose_tail",
        Terminate = "terminate",
        Zombie = "zombie",
        SecondInstance = "second_instance",
        LoseState = "lose_state",
        DropResponse = "drop_response",
        ErrorAfterApply = "error_after_apply",
        DropRequest = "drop_request",
        RetriableError = "retriable_error",
        LateMarkers = "late_markers",
        MissingTopic = "missing_topic",
        StopBroker = "stop_broker",
        MoveLeader = "move_leader",
        MoveCoordinator = "move_coordinator",
    }
}

named! {
    /// How a run's input and cluster differ from what the user described.
    Variant {
        /// Fetches are kept small, so that the input takes several transactions.
        Plain = "plain",
        /// One fetch brings all the input, so that several batches are in flight at once.
        WholeFetches = "whole_fetches",
        /// The input comes in transactions, among aborted and empty ones, and in whole fetches.
        TransactionalInput = "transactional_input",
        ThreePartitions = "three_partitions",
        /// One fetch brings all the input, and its output goes to three partitions.
        SpreadOutput = "spread_output",
        ThreeBrokers = "three_brokers",
    }
}

named! {
    /// A group of hazards, so that `--only` and `--skip` can name them together.
    Family {
        Crashes = "crashes",
        Network = "network",
        Stalls = "stalls",
        Errors = "errors",
        Processes = "processes",
        Cluster = "cluster",
        /// Every run on a variant of the input.
        Input = "input",
        /// Every run with a fault that is aimed at what an earlier one caused.
        Depth = "depth",
    }
}

impl Hazard {
    pub(crate) fn family(self) -> Family {
        use Hazard::*;

        match self {
            KillAfter | KillBefore | KillAtSink => Family::Crashes,
            DropResponse | ErrorAfterApply | DropRequest | RetriableError => Family::Network,
            StallThenKill | PartitionDown | LateResponse | Stall => Family::Stalls,
            AbortableError | FinalError | LastingError | Timeout | Evict => Family::Errors,
            FirstPartRefused | LastPartRefused | LastingRefusal => Family::Errors,
            Terminate | Zombie | SecondInstance | Rebalance | LoseState => Family::Processes,
            LateMarkers | MissingTopic | StopBroker | MoveLeader | MoveCoordinator | LoseTail => {
                Family::Cluster
            }
        }
    }

    pub(crate) fn starts_a_process(self) -> bool {
        matches!(self.family(), Family::Crashes | Family::Processes)
            || matches!(self, Self::StallThenKill | Self::PartitionDown)
    }

    /// Whether it lasts past every timeout of a client that does not give up.
    pub(crate) fn outlasts_timeouts(self) -> bool {
        matches!(self, Self::Stall | Self::LateResponse | Self::LastingError | Self::LastingRefusal)
    }

    /// The error that it gives a request. docs/injected-errors.md says where Kafka returns each.
    pub(crate) fn error_for(self, api: Api) -> Option<&'static str> {
        use Api::*;

        match (self, api) {
            (Self::AbortableError, Produce | TxnOffsetCommit)
            | (Self::FirstPartRefused | Self::LastPartRefused | Self::LastingRefusal, Produce)
            | (Self::FinalError, Produce | OffsetCommit | EndTxn) => Some("UNKNOWN_SERVER_ERROR"),
            (Self::LastingError | Self::PartitionDown, Produce) => Some("NOT_ENOUGH_REPLICAS"),
            (Self::ErrorAfterApply, Produce) => Some("REQUEST_TIMED_OUT"),
            (Self::ErrorAfterApply, EndTxn) => Some("NOT_COORDINATOR"),
            (Self::ErrorAfterApply, OffsetCommit | TxnOffsetCommit)
            | (Self::RetriableError, FindCoordinator) => Some("COORDINATOR_NOT_AVAILABLE"),
            (Self::RetriableError, OffsetFetch) => Some("COORDINATOR_LOAD_IN_PROGRESS"),
            (Self::RetriableError, _) if goes_to_leader(api) => Some("NOT_LEADER_OR_FOLLOWER"),
            (Self::RetriableError, _) if goes_to_coordinator(api) => Some("NOT_COORDINATOR"),
            _ => None,
        }
    }

    /// Whether Kafka, or the machine that a worker runs on, can do it at this kind of request.
    pub(crate) fn is_possible_at(self, api: Api) -> bool {
        use Api::*;
        use Hazard::*;

        match self {
            _ if !is_step(api) => false,
            KillBefore | DropRequest => true,
            // For a request that changes nothing, these are the same as the two above.
            KillAfter | DropResponse => !matches!(
                api,
                Fetch | FindCoordinator | ListOffsets | OffsetFetch | OffsetForLeaderEpoch
            ),
            AbortableError | FinalError | LastingError | ErrorAfterApply | RetriableError => {
                self.error_for(api).is_some()
            }
            Timeout => matches!(api, Produce | TxnOffsetCommit | EndTxn),
            Evict | Terminate | Zombie | StopBroker => is_write(api) || api == Fetch,
            Stall | LateResponse | LoseState => is_write(api),
            StallThenKill | PartitionDown | LoseTail => api == Produce,
            FirstPartRefused | LastPartRefused | LastingRefusal => api == Produce,
            SecondInstance | Rebalance | KillAtSink => api == Fetch,
            LateMarkers => api == EndTxn,
            MissingTopic | MoveLeader => matches!(api, Produce | Fetch),
            MoveCoordinator => is_write(api) && goes_to_coordinator(api) || api == OffsetFetch,
        }
    }

    /// Tells what happens at `step`, such as "EndTxn #2".
    pub(crate) fn describe(self, api: Api, step: &str) -> String {
        let error = self.error_for(api).unwrap_or_default();
        match self {
            Self::KillBefore => format!("killed before {step} was applied"),
            Self::KillAfter => format!("killed after {step} was applied"),
            Self::KillAtSink => {
                format!("killed several times around its writes to the sink, from {step}")
            }
            Self::DropRequest => format!("{step} was lost"),
            Self::DropResponse => format!("{step} was applied, and its response lost"),
            Self::RetriableError | Self::AbortableError | Self::FinalError => {
                format!("{step} failed with {error}")
            }
            Self::LastingError => format!("{step} and its retries failed with {error}"),
            Self::LastingRefusal => format!("{step} and later writes failed with {error}"),
            Self::FirstPartRefused => format!("the first partition of {step} failed with {error}"),
            Self::LastPartRefused => format!("the last partition of {step} failed with {error}"),
            Self::ErrorAfterApply => format!("{step} was applied, and answered with {error}"),
            Self::Timeout => format!("the transaction timed out before {step}"),
            Self::Evict => format!("evicted from its group before {step}"),
            Self::StallThenKill => format!("killed after {step} had been kept waiting"),
            Self::PartitionDown => format!("killed while a partition of {step} took no writes"),
            Self::Stall => format!("{step} and its retries were kept waiting, and applied late"),
            Self::LateResponse => format!("{step} and its retries were applied, and answered late"),
            Self::Terminate => format!("sent SIGTERM at {step}"),
            Self::Zombie => format!("frozen at {step}, replaced, and then thawed"),
            Self::SecondInstance => format!("a second instance joined at {step}, and then left"),
            Self::Rebalance => format!("a second instance joined just as {step} brought records"),
            Self::LoseState => format!("killed after {step} was applied, and its local disk lost"),
            Self::LateMarkers => format!("the markers of {step} were written late"),
            Self::MissingTopic => format!("one Metadata response lacked the output at {step}"),
            Self::StopBroker => format!("the broker that got {step} stopped for a while"),
            Self::MoveLeader => format!("the partition's leader moved before {step}"),
            Self::LoseTail => format!("the leader failed before its followers had copied {step}"),
            Self::MoveCoordinator => format!("the coordinator moved before {step}"),
        }
    }
}

impl Variant {
    pub(crate) fn has_whole_fetches(self) -> bool {
        matches!(self, Self::WholeFetches | Self::TransactionalInput | Self::SpreadOutput)
    }

    pub(crate) fn describe(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::WholeFetches => Some("with all the input in one fetch"),
            Self::TransactionalInput => Some("with aborted transactions in the input"),
            Self::ThreePartitions => Some("on three partitions"),
            Self::SpreadOutput => Some("with the output on three partitions"),
            Self::ThreeBrokers => Some("on three brokers"),
        }
    }
}

/// Whether faults are aimed at this kind of request. How many there are of the others depends on
/// timing alone.
pub(crate) fn is_step(api: Api) -> bool {
    use Api::*;

    let opens_a_connection = matches!(api, ApiVersions | SaslHandshake | SaslAuthenticate);
    !opens_a_connection && !matches!(api, Metadata | Heartbeat | ConsumerGroupHeartbeat)
}

/// Whether the request makes output or offsets durable, which is where mistakes cluster.
pub(crate) fn is_write(api: Api) -> bool {
    matches!(api, Api::Produce | Api::OffsetCommit | Api::TxnOffsetCommit | Api::EndTxn)
}

/// Whether the request, if it succeeds, ends a unit of work.
pub(crate) fn is_commit(api: Api) -> bool {
    matches!(api, Api::OffsetCommit | Api::EndTxn)
}

pub(crate) fn goes_to_leader(api: Api) -> bool {
    matches!(api, Api::Produce | Api::Fetch | Api::ListOffsets)
}

pub(crate) fn goes_to_group_coordinator(api: Api) -> bool {
    use Api::*;

    matches!(api, JoinGroup | SyncGroup | OffsetFetch | OffsetCommit | TxnOffsetCommit)
}

fn goes_to_coordinator(api: Api) -> bool {
    use Api::*;

    goes_to_group_coordinator(api)
        || matches!(api, InitProducerId | AddPartitionsToTxn | AddOffsetsToTxn | EndTxn)
}

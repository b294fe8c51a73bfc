//! One run of a schedule: the cluster, the actors and the mishaps on one paused runtime.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use ktrial::verdict::History;
use ktrial::{Cluster, Promise, Until};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::actors::{BILLING, READERS, Role};
use crate::checks;
use crate::journal::Journal;
use crate::schedule::Schedule;

pub(crate) const TOPICS: [&str; 3] = ["events", "orders", "invoices"];

/// How long after the last mishap begins the others may still strike.
const LAST_CHANCE: Duration = Duration::from_millis(700);
/// How long the actors have to finish once the faults have stopped.
const RECOVERY: Duration = Duration::from_secs(60);
const RESTART_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct World {
    pub(crate) schedule: Schedule,
    pub(crate) cluster: Cluster,
    pub(crate) journal: RefCell<Journal>,
    this: Weak<Self>,
    /// The latest instance of each role, and its number.
    instances: RefCell<BTreeMap<Role, (u64, JoinHandle<()>)>>,
    started: Cell<u64>,
    freezes: RefCell<BTreeMap<Role, (Instant, oneshot::Sender<()>)>>,
    faults_end: Instant,
}

pub(crate) struct Run {
    pub(crate) result: Result<(), String>,
    /// The name of each mishap that struck something.
    pub(crate) fired: Vec<String>,
    pub(crate) history: History,
    journal: Journal,
}

pub(crate) fn run(schedule: &Schedule) -> Run {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    LocalSet::new().block_on(&runtime.enable_time().start_paused(true).build().unwrap(), async {
        let world = World::new(schedule.clone());
        world.roles().for_each(|role| world.start(role));
        let fired = world.suffer().await;
        let result = match timeout(RECOVERY, world.come_to_rest()).await {
            Ok(()) => checks::all(&world),
            Err(_) => {
                Err(format!("progress: the work was not finished\n{}", world.cluster.state()))
            }
        };
        Run { result, fired, history: world.cluster.history(), journal: world.journal.take() }
    })
}

impl Run {
    /// All that the cluster and the clients saw.
    pub(crate) fn transcript(&self) -> String {
        format!("{:?}\n{:?}\n", self.history, self.journal)
    }
}

impl World {
    fn new(schedule: Schedule) -> Rc<Self> {
        let plan = Cluster::builder()
            .seed(schedule.seed.into())
            .brokers(schedule.brokers)
            .set("min.insync.replicas", if schedule.needs_two_in_sync { 2 } else { 1 })
            .set("replica.lag.time.max.ms", 1200)
            .set("offsets.commit.timeout.ms", 800)
            .set("transaction.version", schedule.transaction_version)
            .set("transaction.state.log.num.partitions", 3)
            .set("offsets.topic.num.partitions", 3)
            .set("group.min.session.timeout.ms", 2000)
            .set("group.consumer.session.timeout.ms", 2000)
            .set("group.consumer.heartbeat.interval.ms", 500);
        let plan = TOPICS.iter().fold(plan, |plan, topic| plan.topic(*topic, schedule.partitions));
        let cluster = plan.simulate().unwrap();
        cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
        let last_mishap = Duration::from_millis(schedule.mishaps.iter().map(|(ms, _)| ms).sum());
        Rc::new_cyclic(|this| Self {
            schedule,
            cluster,
            journal: RefCell::default(),
            this: this.clone(),
            instances: RefCell::default(),
            started: Cell::default(),
            freezes: RefCell::default(),
            faults_end: Instant::now() + last_mishap + LAST_CHANCE,
        })
    }

    pub(crate) fn roles(&self) -> impl Iterator<Item = Role> + Clone + use<> {
        let Schedule { workers, shops, loggers, .. } = &self.schedule;
        (0..*workers)
            .map(Role::Worker)
            .chain((0..shops.len()).map(Role::Shop))
            .chain((!loggers.is_empty()).then_some(Role::Reader))
            .chain((0..loggers.len()).map(Role::Logger))
            .chain([Role::Auditor])
    }

    pub(crate) fn victim(&self, number: usize) -> Role {
        self.roles().cycle().nth(number).unwrap()
    }

    /// Starts an instance, which is restarted after each error until another replaces it.
    pub(crate) fn start(&self, role: Role) {
        let number = self.started.replace(self.started.get() + 1);
        let world = self.this.upgrade().unwrap();
        let task = spawn_local(async move {
            while role.play(&world).await.is_err() {
                sleep(RESTART_PAUSE).await;
                if world.instances.borrow()[&role].0 != number {
                    break;
                }
            }
        });
        self.instances.borrow_mut().insert(role, (number, task));
    }

    /// Says whether there was anything to crash. A logger is spared, since its successor would be
    /// another producer, to which idempotence owes nothing.
    pub(crate) fn crash(&self, role: Role) -> bool {
        let running = !matches!(role, Role::Logger(_)) && !self.has_finished(role);
        if running {
            self.instances.borrow()[&role].1.abort();
            self.start(role);
        }
        running
    }

    /// Has a worker pause at its next record, and resolves when it has.
    pub(crate) fn freeze(&self, role: Role, until: Instant) -> oneshot::Receiver<()> {
        let (sender, frozen) = oneshot::channel();
        self.freezes.borrow_mut().insert(role, (until, sender));
        frozen
    }

    pub(crate) async fn pause_if_frozen(&self, role: Role) {
        let freeze = self.freezes.borrow_mut().remove(&role);
        if let Some((until, frozen)) = freeze
            && frozen.send(()).is_ok()
        {
            sleep_until(until).await;
        }
    }

    /// Whether `event` succeeded before the time for faults ran out.
    pub(crate) async fn while_faults_last<E>(
        &self,
        event: impl Future<Output = Result<(), E>>,
    ) -> bool {
        matches!(timeout_at(self.faults_end, event).await, Ok(Ok(())))
    }

    async fn suffer(&self) -> Vec<String> {
        let mut underway = Vec::new();
        for &(ms, mishap) in &self.schedule.mishaps {
            sleep(Duration::from_millis(ms)).await;
            checks::offsets_cover_invoices(self);
            let world = self.this.upgrade().unwrap();
            underway.push((mishap, spawn_local(async move { mishap.befall(&world).await })));
        }
        let mut fired = Vec::new();
        for (mishap, task) in underway {
            fired.extend(task.await.unwrap().then(|| mishap.name()));
        }
        fired
    }

    async fn come_to_rest(&self) {
        let mut pause = Duration::from_millis(50);
        while !self.is_at_rest().await {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    async fn is_at_rest(&self) -> bool {
        let drained = async |group, topic| {
            let until = Until::group_drained(group, topic).timeout(Duration::ZERO);
            self.cluster.wait_async(until).await.is_ok()
        };
        let is_writer = |role: &Role| matches!(role, Role::Shop(_) | Role::Logger(_));
        let is_audited = |topic| {
            let audited = self.journal.borrow().audited.get(topic).map_or(0, Vec::len);
            audited >= self.cluster.committed_records(topic).unwrap().len()
        };
        let events_are_read = || {
            let stored = self.cluster.committed_records("events").unwrap().len();
            self.journal.borrow().events_read.len() >= stored
        };
        self.roles().filter(is_writer).all(|role| self.has_finished(role))
            && drained(BILLING, "orders").await
            // A late commit can move the reader's offsets back, with nothing left to move them on.
            && (events_are_read() || drained(READERS, "events").await)
            && self.cluster.state().transactions.iter().all(|transaction| !transaction.open)
            && is_audited("orders")
            && is_audited("invoices")
    }

    fn has_finished(&self, role: Role) -> bool {
        self.instances.borrow()[&role].1.is_finished()
    }
}

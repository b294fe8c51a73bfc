//! The brokers of a cluster, as clients are told of them.

use crate::core::types::BrokerId;

#[derive(Clone, Debug)]
pub(crate) struct Broker {
    pub(crate) id: BrokerId,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) running: bool,
}

impl Broker {
    /// `host:port`, with an IPv6 host in brackets.
    pub(crate) fn address(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Brokers(Vec<Broker>);

impl Brokers {
    /// One running broker on each of `ports`, numbered from `first`.
    pub(crate) fn new(first: BrokerId, host: &str, ports: impl IntoIterator<Item = u16>) -> Self {
        let broker = |(id, port)| Broker { id, host: host.to_owned(), port, running: true };
        Self((first..).zip(ports).map(broker).collect())
    }

    pub(crate) fn all(&self) -> &[Broker] {
        &self.0
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = &Broker> {
        self.0.iter().filter(|broker| broker.running)
    }

    pub(crate) fn get(&self, id: BrokerId) -> Option<&Broker> {
        self.0.iter().find(|broker| broker.id == id)
    }

    pub(crate) fn is_running(&self, id: BrokerId) -> bool {
        self.get(id).is_some_and(|broker| broker.running)
    }

    pub(crate) fn start_all(&mut self) {
        self.0.iter_mut().for_each(|broker| broker.running = true);
    }

    pub(crate) fn set_running(&mut self, id: BrokerId, running: bool) {
        for broker in self.0.iter_mut().filter(|broker| broker.id == id) {
            broker.running = running;
        }
    }
}

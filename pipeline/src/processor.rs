//! Between a source and its channels: interceptors, and then a selector.

use std::collections::VecDeque;

use crate::{BoxError, Error, Event, Inlet, Put, Result, Selector};

type Interceptor = Box<dyn FnMut(&mut Event) -> Result<bool, BoxError> + Send>;

/// Intercepts a source's events and puts them into channels.
///
/// A source calls [`prepare`](Self::prepare) once for a batch, and [`deliver`](Self::deliver) until
/// that succeeds. So no event is intercepted twice, and no channel gets it twice.
pub struct ChannelProcessor {
    interceptors: Vec<Interceptor>,
    names: Vec<String>,
    inlets: Vec<Box<dyn Inlet>>,
    selector: Selector,
}

/// The puts that a batch still needs.
#[derive(Debug)]
#[must_use = "pass it to `ChannelProcessor::deliver`"]
pub struct Routed(VecDeque<Share>);

#[derive(Debug)]
struct Share {
    channel: String,
    required: bool,
    events: Vec<Event>,
}

impl ChannelProcessor {
    /// A processor with one channel. It replicates to any others, all of them required.
    pub fn new(name: impl Into<String>, inlet: impl Inlet + 'static) -> Self {
        Self {
            interceptors: Vec::new(),
            names: vec![name.into()],
            inlets: vec![Box::new(inlet)],
            selector: Selector::replicating(&[]),
        }
    }

    /// Adds a channel, under a name of its own.
    pub fn channel(mut self, name: impl Into<String>, inlet: impl Inlet + 'static) -> Result<Self> {
        let name = name.into();
        if self.names.contains(&name) {
            return Err(Error::usage(format!("two channels are named {name:?}; rename one")));
        }
        self.names.push(name);
        self.inlets.push(Box::new(inlet));
        Ok(self)
    }

    /// Chooses among the channels that have been added.
    pub fn selector(self, selector: Selector) -> Result<Self> {
        match selector.channels_named().into_iter().find(|name| !self.names.contains(name)) {
            Some(name) => Err(Error::usage(format!("there is no channel {name:?}; add it first"))),
            None => Ok(Self { selector, ..self }),
        }
    }

    /// Adds an interceptor, which may change an event, and says whether to keep it.
    #[must_use]
    pub fn interceptor(
        mut self,
        intercept: impl FnMut(&mut Event) -> Result<bool, BoxError> + Send + 'static,
    ) -> Self {
        self.interceptors.push(Box::new(intercept));
        self
    }

    /// [`intercept`](Self::intercept), and then [`route`](Self::route).
    pub fn prepare(&mut self, mut events: Vec<Event>) -> Result<Routed> {
        self.intercept(&mut events).map(|()| self.route(&events))
    }

    /// Runs each interceptor over the whole batch, in place. After an error the batch is half done.
    pub fn intercept(&mut self, events: &mut Vec<Event>) -> Result<()> {
        for intercept in &mut self.interceptors {
            let keep: Result<Vec<_>, _> = events.iter_mut().map(intercept).collect();
            let mut keep = keep.map_err(Error::Interceptor)?.into_iter();
            events.retain(|_| keep.next() == Some(true));
        }
        Ok(())
    }

    /// Sorts events by channel: the required ones first, each kind in order of first use.
    pub fn route(&self, events: &[Event]) -> Routed {
        let mut shares: Vec<Share> = Vec::new();
        for event in events {
            for (name, required) in self.selector.select(event, &self.names) {
                let same =
                    |share: &&mut Share| share.channel == *name && share.required == required;
                match shares.iter_mut().find(same) {
                    Some(share) => share.events.push(event.clone()),
                    None => shares.push(Share {
                        channel: name.clone(),
                        required,
                        events: vec![event.clone()],
                    }),
                }
            }
        }
        shares.sort_by_key(|share| !share.required);
        Routed(shares.into())
    }

    /// Gives each channel its events, in one transaction. At the first required channel that fails
    /// it stops; the earlier commits stand, and the next call goes on from there.
    pub async fn deliver(&mut self, batch: &mut Routed) -> Result<()> {
        while let Some(share) = batch.0.front() {
            match self.put(share).await {
                Err(error) if share.required => return Err(error),
                Err(error) => tracing::warn!(share.channel, %error, "an optional channel failed"),
                Ok(()) => {}
            }
            batch.0.pop_front();
        }
        Ok(())
    }

    async fn put(&mut self, share: &Share) -> Result<()> {
        let mut channels = self.names.iter().zip(&mut self.inlets);
        let (_, inlet) = channels
            .find(|(name, _)| **name == share.channel)
            .ok_or_else(|| Error::usage("deliver a batch through the processor that routed it"))?;
        let mut put = Put::new(&mut **inlet);
        share.events.iter().try_for_each(|event| put.put(event.clone()))?;
        put.commit().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryChannel;
    use crate::testing::{channel_of, drain};

    fn processor(channels: &[MemoryChannel; 3], selector: Selector) -> ChannelProcessor {
        let [a, b, c] = channels.each_ref().map(MemoryChannel::inlet);
        let processor = ChannelProcessor::new("a", a).channel("b", b).unwrap();
        processor.channel("c", c).unwrap().selector(selector).unwrap()
    }

    fn empty() -> MemoryChannel {
        MemoryChannel::new(100, 100).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_header_chooses_the_channels_once_it_has_been_intercepted() {
        let channels = [empty(), empty(), empty()];
        let routes: &[(_, &[_], &[_])] = &[("x", &["a"], &["a", "b"]), ("y", &[], &["b"])];
        let mut processor = processor(&channels, Selector::multiplexing("kind", routes, &["c"]))
            .interceptor(|event| Ok(event.body != "dropped"))
            .interceptor(|event| {
                event.headers.insert("kind".into(), String::from_utf8(event.body.to_vec())?);
                Ok(true)
            });

        let mut batch =
            processor.prepare(["x", "dropped", "y", "z"].map(Event::new).into()).unwrap();
        processor.deliver(&mut batch).await.unwrap();

        assert_eq!(drain(&mut channels[0].outlet()).await, ["x"]);
        assert_eq!(drain(&mut channels[1].outlet()).await, ["x", "y"]);
        assert_eq!(drain(&mut channels[2].outlet()).await, ["y", "z"]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_required_channel_fails_the_batch() {
        for (optional, delivered, in_a, in_c) in
            [("b", true, 1, 1), ("a", false, 0, 0), ("c", false, 1, 0)]
        {
            let channels = [empty(), channel_of(1..=100).await, empty()];
            let mut processor = processor(&channels, Selector::replicating(&[optional]));

            let mut batch = processor.prepare(vec![Event::new("x")]).unwrap();
            let result = processor.deliver(&mut batch).await;

            assert_eq!(
                (result.is_ok(), channels[0].len(), channels[2].len()),
                (delivered, in_a, in_c)
            );
        }
    }

    #[test]
    fn names_must_be_known_and_distinct() {
        let one = || ChannelProcessor::new("a", empty().inlet());

        assert!(matches!(one().channel("a", empty().inlet()), Err(Error::Usage(_))));
        assert!(matches!(one().selector(Selector::replicating(&["b"])), Err(Error::Usage(_))));
    }
}

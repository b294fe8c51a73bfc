//! Starting and ending the worker's processes.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::Halt;
use super::clock::Span;
use super::progress::open_transactions;
use super::supervisor::{Instance, Supervisor};
use crate::process::Process;
use crate::schedule::FIRST_INSTANCE;

/// How long the cluster is given to read what a killed process had sent.
const DISCONNECTION: Duration = Duration::from_secs(2);

impl Supervisor<'_> {
    pub(super) fn start(&mut self, number: usize) -> Result<(), Halt> {
        let address = self.instance(number).bootstrap_servers.clone();
        let command = self.stage.command_for(&self.context.options.command, number, &address)?;
        *self.instance_mut(number) = Instance {
            process: Some(Process::captured(command, &self.tail, Some(number))?),
            changed_at: self.times.now,
            ..Instance::new(address)
        };
        self.times.active = self.times.now;
        Ok(())
    }

    /// Starts one more instance, and gives its number.
    pub(super) fn start_another(&mut self) -> Result<usize, Halt> {
        let bootstrap_servers = match self.spare_listeners.pop_front() {
            Some(spare) => spare,
            None => self.cluster().open_listener()?.1,
        };
        let number = self.instances.len() + FIRST_INSTANCE;
        self.instances.push(Instance::new(bootstrap_servers));
        self.note(&format!("instance {number} was started"));
        self.start(number).map(|()| number)
    }

    pub(super) fn signal(&self, number: usize, signal: Signal) {
        if let Some(process) = &self.instance(number).process {
            process.signal(signal);
        }
    }

    pub(super) fn ask_to_exit(&mut self, number: usize) {
        if let Some(process) = &mut self.instance_mut(number).process {
            process.ask_to_exit();
        }
    }

    /// Sends SIGTERM, and kills what is left of the process after `grace`.
    pub(super) fn stop(&mut self, number: usize, grace: Span, story: &str) -> Result<(), Halt> {
        self.ask_to_exit(number);
        self.wait_until(grace, |run| run.has_exited(number))?;
        self.kill(number, story)
    }

    /// Kills a process, and returns once all that it had sent has arrived.
    pub(super) fn kill(&mut self, number: usize, story: &str) -> Result<(), Halt> {
        self.instance_mut(number).process = None;
        self.cluster().note_restart(story);
        self.tail.push(format!("[{story}]"));
        let killed_at = self.times.now;
        self.listen(Duration::ZERO)?;
        while !self.instance(number).activity.connections.is_empty()
            && self.since(killed_at).fair < DISCONNECTION
        {
            self.listen(Duration::from_millis(5))?;
        }
        // Otherwise its successor would wait for the session to end, which changes nothing else.
        self.evict(number);
        self.restarts.total += 1;
        self.restarts.abandoned = open_transactions(&self.cluster().state());
        Ok(())
    }

    /// Ends the sessions of an instance's members, as their timeouts would. Says whether it had any.
    pub(super) fn evict(&self, number: usize) -> bool {
        let others = (FIRST_INSTANCE..).zip(&self.instances);
        let others = others.filter(|(other, it)| *other != number && it.process.is_some());
        let spared: Vec<_> = others.flat_map(|(_, it)| &it.activity.members).collect();
        let mut has_evicted = false;
        for group in self.cluster().state().groups {
            let members = group.members.iter().map(|member| &member.id).chain(&group.awaited);
            let (kept, doomed): (Vec<_>, Vec<_>) = members.partition(|id| spared.contains(id));
            if kept.is_empty() {
                // This also forgets an id that was handed out, and that nobody has joined with yet.
                has_evicted |= self.cluster().evict_group(&group.id).is_ok() && !doomed.is_empty();
                continue;
            }
            for member in doomed {
                has_evicted |= self.cluster().evict_member(&group.id, member).is_ok();
            }
        }
        has_evicted
    }

    /// Tells the history, and the worker's output, of something that the cluster cannot see.
    pub(super) fn note(&self, story: &str) {
        self.cluster().note(story);
        self.tail.push(format!("[{story}]"));
    }
}

//! Many environments, stepped at once on all cores.
//!
//! ```no_run
//! use optgym::vector::{Autoreset, VecEnv};
//!
//! # fn main() -> optgym::Result<()> {
//! let env = optgym::make("llvm-v0").observation("Autophase").reward("IrInstructionCountOz").build()?;
//! let mut envs = VecEnv::copies(env, 4)
//!     .cycle(["builtin-v0/json", "builtin-v0/vm"])
//!     .step_limit(45)
//!     .autoreset(Autoreset::SameStep)
//!     .build()?;
//! envs.reset()?;
//! for outcome in envs.step(["-sroa", "-gvn", "-sroa", "-dce"])? {
//!     println!("slot {} earned {}", outcome.slot, outcome.step.reward);
//! }
//! # Ok(())
//! # }
//! ```

mod builder;
mod slot;
mod threads;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use builder::VecEnvBuilder;
pub use slot::{Autoreset, Order, Outcome};

use self::slot::Slot;
use self::threads::{SlotOrder, Threads};
use crate::grpc::Batcher;
use crate::{Env, Error, Result, Value};

/// Environments in numbered slots.
///
/// [`reset`](Self::reset) and [`step`](Self::step) move every slot and wait for all of them.
/// [`send`](Self::send) and [`receive`](Self::receive) let each go at its own pace.
///
/// A call returns an error only if it is misused, and then nothing has moved. What fails in a slot is in that
/// slot's [`Outcome`], and spares the others.
///
/// A reset cannot report an end. So if an episode is [over](crate::CompilerEnv::is_over) at its reset, the slot's
/// first step ignores its action, earns the episode's reward, and is terminated.
pub struct VecEnv {
    /// A slot is away from when it is sent an order until its outcome is received.
    slots: Vec<Option<Box<Slot>>>,
    threads: Threads,
    /// How many slots of a batch run at a time in this process.
    width: usize,
}

impl VecEnv {
    /// Fills `count` slots with forks of `env`, wrappers and all. They share its service, and so its caches.
    pub fn copies(mut env: impl Env, count: usize) -> VecEnvBuilder {
        VecEnvBuilder::new((0..count).map(|_| env.fork()).collect())
    }

    /// Puts each environment in a slot. They may differ in everything, even in their servers.
    pub fn of<E: Env + 'static>(envs: impl IntoIterator<Item = E>) -> VecEnvBuilder {
        VecEnvBuilder::new(Ok(envs.into_iter().map(|env| Box::new(env) as Box<dyn Env>).collect()))
    }

    /// The number of slots, which is at least one.
    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The number of orders whose outcomes have not been received.
    pub fn pending(&self) -> usize {
        self.slots.iter().filter(|slot| slot.is_none()).count()
    }

    /// The environment of a slot that has no order pending, to observe or fork it.
    pub fn env(&mut self, slot: usize) -> Result<&mut Box<dyn Env>> {
        Ok(&mut self.idle(slot)?.env)
    }

    /// The [action mask](Env::action_mask) of each slot. None may have an order pending.
    pub fn action_masks(&mut self) -> Result<Vec<Option<Vec<bool>>>> {
        (0..self.slots()).map(|slot| self.env(slot)?.action_mask()).collect()
    }

    /// Starts the [cycle](VecEnvBuilder::cycle) over, with each round in a random order that `seed` determines.
    pub fn shuffle(&mut self, seed: u64) -> Result<()> {
        self.check_none_pending()?;
        self.slots.iter_mut().flatten().for_each(|slot| slot.shuffle(seed));
        Ok(())
    }

    /// Starts an episode in every slot.
    pub fn reset(&mut self) -> Result<Vec<Outcome>> {
        self.run((0..self.slots()).map(|slot| (slot, Order::Reset(None))))
    }

    /// Takes one action in every slot, each given by its position or its name.
    pub fn step(&mut self, actions: impl IntoIterator<Item = impl Into<Value>>) -> Result<Vec<Outcome>> {
        let orders: Vec<_> = actions.into_iter().map(Order::step).enumerate().collect();
        if orders.len() != self.slots() {
            let (actions, slots) = (orders.len(), self.slots());
            return Err(Error::invalid(format!("there are {actions} actions for {slots} slots")));
        }
        self.run(orders)
    }

    /// Gives orders to some slots, such as those of a reset mask, and waits for them all.
    pub fn run(&mut self, orders: impl IntoIterator<Item = (usize, Order)>) -> Result<Vec<Outcome>> {
        self.check_none_pending()?;
        self.send_batch(orders)?;
        self.receive(self.pending())
    }

    /// Gives orders to slots that have none pending, and returns at once. No slot waits for another.
    pub fn send(&mut self, orders: impl IntoIterator<Item = (usize, Order)>) -> Result<()> {
        let jobs = self.jobs(orders)?;
        let width = jobs.len();
        self.threads.submit(jobs, width);
        Ok(())
    }

    /// As [`send`](Self::send), for outcomes that will be received together. That is cheaper: the slots take
    /// turns on the cores, and those on one server share its calls.
    pub fn send_batch(&mut self, orders: impl IntoIterator<Item = (usize, Order)>) -> Result<()> {
        let mut jobs = self.jobs(orders)?;
        let (mut batchers, mut local) = (HashMap::<String, Arc<Batcher>>::new(), 0);
        for job in &mut jobs {
            match job.slot.env.base().address() {
                Some(address) => job.member = Some(batchers.entry(address.to_owned()).or_default().join()),
                None => local += 1,
            }
        }
        // A remote slot holds a thread while it waits for the others, so each needs its own.
        let width = jobs.len() - local + local.min(self.width);
        self.threads.submit(jobs, width);
        Ok(())
    }

    /// Waits for the first `count` outcomes to be ready, and returns them in the order of their slots.
    pub fn receive(&mut self, count: usize) -> Result<Vec<Outcome>> {
        self.receive_within(count, Duration::MAX).map(Option::unwrap_or_default)
    }

    /// As [`receive`](Self::receive), but gives `None` if that takes longer than `timeout`. The slots work on and
    /// nothing is lost, so a caller can check for an interrupt and then wait again.
    pub fn receive_within(&mut self, count: usize, timeout: Duration) -> Result<Option<Vec<Outcome>>> {
        self.check_process()?;
        let pending = self.pending();
        if count > pending {
            return Err(Error::invalid(format!("cannot receive {count} outcomes: {pending} are pending")));
        }
        let Some(mut finished) = self.threads.collect(count, timeout) else { return Ok(None) };
        finished.sort_unstable_by_key(|(_, outcome)| outcome.slot);
        let put_back = |(slot, outcome): (Box<Slot>, Outcome)| {
            self.slots[outcome.slot] = Some(slot);
            outcome
        };
        Ok(Some(finished.into_iter().map(put_back).collect()))
    }

    /// Takes the slots that the orders are for: all of them, or on an error none.
    fn jobs(&mut self, orders: impl IntoIterator<Item = (usize, Order)>) -> Result<Vec<SlotOrder>> {
        self.check_process()?;
        let orders: Vec<_> = orders.into_iter().collect();
        let mut named = vec![false; self.slots()];
        for &(slot, _) in &orders {
            self.idle(slot)?;
            if std::mem::replace(&mut named[slot], true) {
                return Err(Error::invalid(format!("there are two orders for slot {slot}")));
            }
        }
        self.threads.start()?;
        let job = |(slot, order): (usize, Order)| {
            Some(SlotOrder { slot: self.slots[slot].take()?, order, member: None })
        };
        Ok(orders.into_iter().filter_map(job).collect())
    }

    fn idle(&mut self, slot: usize) -> Result<&mut Slot> {
        let count = self.slots();
        match self.slots.get_mut(slot) {
            Some(Some(slot)) => Ok(slot),
            Some(None) => Err(Error::invalid(format!("slot {slot} is busy: receive its outcome first"))),
            None => Err(Error::invalid(format!("slot {slot} is out of range: there are {count}"))),
        }
    }

    fn check_none_pending(&self) -> Result<()> {
        match self.pending() {
            0 => Ok(()),
            pending => Err(Error::invalid(format!("{pending} outcomes are pending: receive them first"))),
        }
    }

    /// A forked child has none of its parent's threads, nor the slots that those were working on.
    fn check_process(&mut self) -> Result<()> {
        if self.threads.are_inherited() {
            if self.pending() > 0 {
                return Err(Error::invalid("this process was forked while outcomes were pending"));
            }
            self.threads = Threads::new();
        }
        Ok(())
    }
}

impl std::fmt::Debug for VecEnv {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("VecEnv");
        fields.field("slots", &self.slots()).field("pending", &self.pending()).finish_non_exhaustive()
    }
}

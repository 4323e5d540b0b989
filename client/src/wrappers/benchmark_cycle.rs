use std::path::Path;
use std::sync::Arc;

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::{Benchmark, Env, Error, IntoBenchmark, LoadOptions, Query, Result, Step, Value};

/// Moves on to the next of a list of benchmarks at every [`reset`](Env::reset), and starts over after the
/// last.
///
/// A benchmark is loaded when its turn comes. If that fails so does the reset, and the next reset moves on.
/// [`reset_to`](Env::reset_to) does as it is told, and uses no turn.
pub struct BenchmarkCycle<E> {
    env: E,
    cycle: Cycle,
}

/// An endless sequence of benchmarks, of which this takes every `stride`th turn.
#[derive(Clone)]
#[doc(hidden)]
pub struct Cycle {
    load: Arc<dyn Fn(usize, u64) -> Result<Benchmark> + Send + Sync>,
    /// This round's positions in the list.
    order: Arc<Vec<usize>>,
    /// The round that `order` was shuffled for.
    round: Option<usize>,
    turn: usize,
    stride: usize,
    seed: Option<u64>,
}

impl Cycle {
    pub fn new<B>(benchmarks: impl IntoIterator<Item = B>) -> Result<Self>
    where
        B: IntoBenchmark + Clone + Send + Sync + 'static,
    {
        let list: Vec<_> = benchmarks.into_iter().collect();
        Self::loading(list.len(), move |at, _| list[at].clone().into_benchmark())
    }

    fn over(set: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let (names, options) = (Benchmark::expand(set, options)?, options.clone());
        Self::loading(names.len(), move |at, _| Benchmark::load_with(&names[at], &options))
    }

    /// `load` gets a position below `len`, and a seed that is new at each turn, for a member that is drawn at random.
    pub fn loading(
        len: usize,
        load: impl Fn(usize, u64) -> Result<Benchmark> + Send + Sync + 'static,
    ) -> Result<Self> {
        if len == 0 {
            return Err(Error::invalid("there are no benchmarks to cycle through"));
        }
        let order = Arc::new((0..len).collect());
        Ok(Self { load: Arc::new(load), order, round: None, turn: 0, stride: 1, seed: None })
    }

    /// The turns that fall to the `index`th of `count` takers.
    pub fn share(&self, index: usize, count: usize) -> Self {
        Self { turn: index, stride: count, ..self.clone() }
    }

    /// Goes back to the first turn, with each round in a random order.
    pub fn shuffle(&mut self, seed: u64) {
        (self.seed, self.round, self.turn) = (Some(seed), None, self.turn % self.stride);
    }

    pub fn advance(&mut self) -> Result<Benchmark> {
        let (round, at) = (self.turn / self.order.len(), self.turn % self.order.len());
        if let Some(seed) = self.seed
            && self.round.replace(round) != Some(round)
        {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            rng.set_stream(round as u64);
            let order = Arc::make_mut(&mut self.order);
            order.sort_unstable();
            order.shuffle(&mut rng);
        }
        let draw = self.seed.map_or(0, |seed| ChaCha8Rng::seed_from_u64(seed).random::<u64>());
        let draw = draw.wrapping_add(self.turn as u64);
        self.turn += self.stride;
        (self.load)(self.order[at], draw)
    }
}

impl<E: Env> BenchmarkCycle<E> {
    /// Goes through benchmarks, paths or URIs in order.
    pub fn new<B>(env: E, benchmarks: impl IntoIterator<Item = B>) -> Result<Self>
    where
        B: IntoBenchmark + Clone + Send + Sync + 'static,
    {
        Ok(Self { env, cycle: Cycle::new(benchmarks)? })
    }

    /// Goes through a folder, a compilation database or a dataset in order, loading each member with
    /// `options`.
    pub fn over(env: E, set: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        Ok(Self { env, cycle: Cycle::over(set, options)? })
    }

    /// Starts over, with each round in a new random order that `seed` determines.
    #[must_use]
    pub fn shuffled(mut self, seed: u64) -> Self {
        self.cycle.shuffle(seed);
        self
    }

    accessors!();
}

impl<E: Env> Env for BenchmarkCycle<E> {
    pass_on!(base, action_space);

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        let benchmark = benchmark.map_or_else(|| self.cycle.advance(), Ok)?;
        self.env.start(Some(benchmark))
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        self.env.apply(actions, query)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(BenchmarkCycle { env: self.env.fork()?, cycle: self.cycle.clone() }))
    }
}

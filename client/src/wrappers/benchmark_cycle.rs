use std::path::Path;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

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

#[derive(Clone)]
struct Cycle {
    load: Arc<dyn Fn(usize) -> Result<Benchmark> + Send + Sync>,
    /// This round's positions in the list.
    order: Arc<Vec<usize>>,
    turn: usize,
    seed: Option<u64>,
}

impl Cycle {
    fn advance(&mut self) -> Result<Benchmark> {
        let (round, at) = (self.turn / self.order.len(), self.turn % self.order.len());
        if let (Some(seed), 0) = (self.seed, at) {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            rng.set_stream(round as u64);
            let order = Arc::make_mut(&mut self.order);
            order.sort_unstable();
            order.shuffle(&mut rng);
        }
        self.turn += 1;
        (self.load)(self.order[at])
    }
}

impl<E: Env> BenchmarkCycle<E> {
    /// Goes through benchmarks, paths or URIs in order.
    pub fn new<B>(env: E, benchmarks: impl IntoIterator<Item = B>) -> Result<Self>
    where
        B: IntoBenchmark + Clone + Send + Sync + 'static,
    {
        let list: Vec<_> = benchmarks.into_iter().collect();
        Self::loading(env, list.len(), move |at| list[at].clone().into_benchmark())
    }

    /// Goes through a folder, a compilation database or a dataset in order, loading each member with
    /// `options`.
    pub fn over(env: E, set: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let (names, options) = (Benchmark::expand(set, options)?, options.clone());
        Self::loading(env, names.len(), move |at| Benchmark::load_with(&names[at], &options))
    }

    fn loading(
        env: E,
        len: usize,
        load: impl Fn(usize) -> Result<Benchmark> + Send + Sync + 'static,
    ) -> Result<Self> {
        if len == 0 {
            return Err(Error::invalid("there are no benchmarks to cycle through"));
        }
        let order = Arc::new((0..len).collect());
        Ok(Self { env, cycle: Cycle { load: Arc::new(load), order, turn: 0, seed: None } })
    }

    /// Starts over, with each round in a new random order that `seed` determines.
    #[must_use]
    pub fn shuffled(mut self, seed: u64) -> Self {
        (self.cycle.seed, self.cycle.turn) = (Some(seed), 0);
        self
    }

    accessors!();
}

impl<E: Env> Env for BenchmarkCycle<E> {
    pass_on!(base, action_space, close);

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

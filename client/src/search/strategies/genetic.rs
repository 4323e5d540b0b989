//! A steady-state genetic search over lists of actions.

use std::sync::Arc;

use rand::RngExt;

use super::moves::{Moves, skewed};
use super::{Context, Random, Tactic, following};
use crate::search::walker::{Find, Trial};

const POPULATION: usize = 24;
const LONGEST_FOUNDER: usize = 30;

pub(super) struct Genetic {
    moves: Arc<Moves>,
    /// The best first.
    population: Vec<Find>,
}

impl Genetic {
    pub fn new(moves: Arc<Moves>) -> Self {
        Self { moves, population: Vec::new() }
    }

    /// The best of three.
    fn parent(&self, rng: &mut Random) -> &Find {
        &self.population[(0..3).map(|_| rng.random_range(0..self.population.len())).min().unwrap_or(0)]
    }
}

impl Tactic for Genetic {
    fn propose(&mut self, context: &Context<'_>, mut rng: Random) -> Trial {
        let rng = &mut rng;
        if context.number < POPULATION as u64 || self.population.len() < 2 {
            let start = if context.number.is_multiple_of(2) { &self.moves.task.to_baseline[..] } else { &[] };
            let length = rng.random_range(1..=LONGEST_FOUNDER);
            return following(start, (0..length).map(|_| self.moves.plain(rng)).collect());
        }
        let (first, second) = (&self.parent(rng).actions, &self.parent(rng).actions);
        let (mut cut, from) = (rng.random_range(0..=first.len()), rng.random_range(0..=second.len()));
        let mut child = [&first[..cut], &second[from..]].concat();
        for _ in 0..skewed(rng, 4) {
            cut = cut.min(self.moves.mutate(rng, &mut child));
        }
        let rest = child.split_off(cut.min(child.len()));
        following(&child, rest)
    }

    fn learn(&mut self, _: u64, find: Option<Find>) {
        let Some(find) = find else { return };
        // One member for each cost keeps the population varied.
        match self.population.binary_search_by(|member| member.cost.total_cmp(&find.cost)) {
            Ok(at) if find.actions.len() <= self.population[at].actions.len() => self.population[at] = find,
            Ok(_) => {}
            Err(at) => self.population.insert(at, find),
        }
        self.population.truncate(POPULATION);
    }

    fn retreat(&mut self, best: &Find) {
        self.population = vec![best.clone()];
    }
}

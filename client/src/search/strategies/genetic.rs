//! A steady-state genetic search over lists of actions.

use rand::RngExt;

use super::space::skewed;
use super::{Context, Optimizer, TrialRng};
use crate::search::trial::walker::{Candidate, Trial};

const POPULATION: usize = 24;
const LONGEST_FOUNDER: usize = 30;

#[derive(Default)]
pub(super) struct Genetic {
    /// The best first.
    population: Vec<Candidate>,
}

impl Genetic {
    /// The best of three.
    fn parent(&self, rng: &mut TrialRng) -> &Candidate {
        &self.population[(0..3).map(|_| rng.random_range(0..self.population.len())).min().unwrap_or(0)]
    }
}

impl Optimizer for Genetic {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let rng = &mut rng;
        if context.number < POPULATION as u64 || self.population.len() < 2 {
            let start = if context.number.is_multiple_of(2) { context.space.baseline() } else { &[] };
            let length = rng.random_range(1..=LONGEST_FOUNDER);
            return Trial::new(start, (0..length).map(|_| context.space.plain(rng)).collect());
        }
        let (first, second) = (&self.parent(rng).actions, &self.parent(rng).actions);
        let (mut cut, from) = (rng.random_range(0..=first.len()), rng.random_range(0..=second.len()));
        let mut child = [&first[..cut], &second[from..]].concat();
        for _ in 0..skewed(rng, 4) {
            cut = cut.min(context.space.mutate(rng, &mut child));
        }
        let rest = child.split_off(cut.min(child.len()));
        Trial::new(&child, rest)
    }

    fn tell(&mut self, _: u64, find: Option<Candidate>) {
        let Some(find) = find else { return };
        // One member for each cost keeps the population varied.
        match self.population.binary_search_by(|member| member.cost.total_cmp(&find.cost)) {
            Ok(at) if find.actions.len() <= self.population[at].actions.len() => self.population[at] = find,
            Ok(_) => {}
            Err(at) => self.population.insert(at, find),
        }
        self.population.truncate(POPULATION);
    }

    fn roll_back(&mut self, best: &Candidate) {
        self.population = vec![best.clone()];
    }
}

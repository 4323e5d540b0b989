//! A search strategy from outside optgym: simulated annealing, with optgym's own command line around it.
//!
//! Try `cargo run --example outside_strategy -- search example-v0/foo --env example-v0 --strategy annealing`.

use std::process::ExitCode;

use optgym::search::{Candidate, Context, CustomStrategy, Optimizer, Trial, TrialRng};
use rand::RngExt;

/// At the start, a state that is worse by this share of the cost is taken about one time in three.
const TEMPERATURE: f64 = 0.05;

/// Moves to any better neighbour, and to a worse one less and less often as the budget runs out.
#[derive(Default)]
struct Annealing {
    current: Option<Candidate>,
    /// What the last trial to end has found.
    latest: Option<Candidate>,
}

impl Optimizer for Annealing {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let current = self.current.get_or_insert_with(|| context.best.clone());
        let temperature = TEMPERATURE * current.cost.abs() * (1.0 - context.fraction);
        let tolerated = current.cost - temperature * rng.random::<f64>().ln();
        if let Some(latest) = self.latest.take().filter(|latest| latest.cost <= tolerated) {
            *current = latest;
        }
        context.space.neighbour(&mut rng, current.actions.clone())
    }

    fn tell(&mut self, _number: u64, candidate: Option<Candidate>) {
        self.latest = candidate;
    }

    fn roll_back(&mut self, _best: &Candidate) {
        *self = Self::default();
    }
}

/// The strategy and its name. A library user would put this in `Search::custom`.
pub fn annealing() -> CustomStrategy {
    CustomStrategy::new("annealing", Annealing::default)
}

/// Runs every `optgym` command, with one more strategy for `search`.
pub fn main() -> ExitCode {
    annealing().register().expect("no other strategy has this name");
    optgym_cli::main()
}

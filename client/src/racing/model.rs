//! A linear model of what changes gain, updated by Bayes' rule after each measurement.
//!
//! A candidate may hold several changes, and its one figure then tells something of each.

use std::collections::HashMap;

use rand::{Rng, RngExt};

/// How far the first choice of a table is expected to move the time of the code that it is for.
const SPREAD: f64 = 0.035;
/// That halves by this place in the table.
const HALF_SPREAD_AT: f64 = 30.0;
/// Of the spread, this share is common to all the code that gets the same choice.
const COMMON: f64 = 0.45;
/// More changes lose than gain: the mean is this share of the spread.
const PESSIMISM: f64 = -0.2;

/// An unknown effect, and how much of it a candidate has.
#[derive(Clone, Debug)]
pub struct Term {
    pub effect: String,
    pub weight: f64,
    /// What is believed of the effect until it is first measured.
    pub prior: Belief,
}

/// A normal distribution.
#[derive(Clone, Copy, Debug, Default)]
pub struct Belief {
    pub mean: f64,
    pub deviation: f64,
}

impl Term {
    /// The effect of a choice on one piece of code, and the one that it has in `common` with any other. `row` and
    /// `column` are its place in a table that has the likeliest first.
    pub fn of_choice(own: String, common: String, weight: f64, row: usize, column: usize) -> [Self; 2] {
        let spread = SPREAD / (1.0 + row as f64 / HALF_SPREAD_AT) / (1.0 + 0.15 * column as f64);
        let term = |effect, deviation| Self {
            effect,
            weight,
            prior: Belief { mean: PESSIMISM * deviation, deviation },
        };
        [term(own, spread), term(common, COMMON * spread)]
    }
}

impl Belief {
    /// For changes that give no new program.
    pub const NO_GAIN: Self = Self { mean: 0.0, deviation: 0.002 };
    /// For changes of which one makes a program fail.
    pub const FAILED: Self = Self { mean: -0.04, deviation: 0.02 };

    /// A gain that it may have. Choosing by this tries both what is good and what is unknown.
    pub fn hope(self, rng: &mut impl Rng) -> f64 {
        self.mean + self.deviation * rng.random_range(0.3..2.0)
    }
}

#[derive(Default)]
pub struct Model {
    /// Only of the effects that have been measured.
    positions: HashMap<String, usize>,
    means: Vec<f64>,
    covariance: Vec<Vec<f64>>,
}

impl Model {
    /// The gain of a candidate with these terms, each of another effect.
    pub fn predict(&self, terms: &[Term]) -> Belief {
        let (mut mean, mut variance) = (0.0, 0.0);
        for Term { effect, weight, prior } in terms {
            let Some(&at) = self.positions.get(effect) else {
                mean += weight * prior.mean;
                variance += (weight * prior.deviation).powi(2);
                continue;
            };
            mean += weight * self.means[at];
            let known =
                terms.iter().filter_map(|other| Some((other.weight, self.positions.get(&other.effect)?)));
            variance += known.map(|(other, &of)| weight * other * self.covariance[at][of]).sum::<f64>();
        }
        Belief { mean, deviation: variance.max(0.0).sqrt() }
    }

    fn position(&mut self, term: &Term) -> usize {
        let next = self.means.len();
        let at = *self.positions.entry(term.effect.clone()).or_insert(next);
        if at == next {
            self.means.push(term.prior.mean);
            self.covariance.iter_mut().for_each(|row| row.push(0.0));
            self.covariance.push(vec![0.0; next + 1]);
            self.covariance[at][at] = term.prior.deviation.powi(2);
        }
        at
    }

    pub fn observe(&mut self, terms: &[Term], measured: Belief) {
        let terms: Vec<_> = terms.iter().map(|term| (self.position(term), term.weight)).collect();
        let weighted = |values: &[f64]| terms.iter().map(|&(at, weight)| weight * values[at]).sum::<f64>();
        let shared: Vec<_> = self.covariance.iter().map(|row| weighted(row)).collect();
        let (surprise, variance) =
            (measured.mean - weighted(&self.means), weighted(&shared) + measured.deviation.powi(2));
        for (at, own) in shared.iter().enumerate().filter(|(_, own)| **own != 0.0) {
            self.means[at] += own / variance * surprise;
            self.covariance[at]
                .iter_mut()
                .zip(&shared)
                .for_each(|(cell, other)| *cell -= own * other / variance);
        }
    }

    /// Makes an effect less certain again, by this share of its prior's variance, because the code around it has changed.
    pub fn doubt(&mut self, term: &Term, share: f64) {
        if let Some(&at) = self.positions.get(&term.effect) {
            let (variance, prior) = (&mut self.covariance[at][at], term.prior.deviation.powi(2));
            *variance += share * (prior - *variance).max(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(effects: &str) -> Vec<Term> {
        let prior = Belief { mean: 0.0, deviation: 1.0 };
        effects.chars().map(|effect| Term { effect: effect.into(), weight: 1.0, prior }).collect()
    }

    #[test]
    fn changes_that_were_only_measured_together_are_told_apart() {
        let mut model = Model::default();
        for (effects, mean) in [("ab", 3.0), ("bc", -1.0), ("ac", 2.0)] {
            model.observe(&terms(effects), Belief { mean, deviation: 0.01 });
        }
        for (effect, mean) in [("a", 3.0), ("b", 0.0), ("c", -1.0), ("abc", 2.0)] {
            let belief = model.predict(&terms(effect));
            assert!((belief.mean - mean).abs() < 0.01 && belief.deviation < 0.02, "{effect}: {belief:?}");
        }
        assert!((model.predict(&terms("ad")).deviation - 1.0).abs() < 0.01);
    }
}

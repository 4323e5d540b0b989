//! Scoring an episode from its costs.

use optgym_proto::{Error, Formula, Goal, Result, RewardSpace, Subject, Value};
use optgym_service::execution::median;

/// An episode's figure for one reward, which its step rewards sum to.
///
/// For a reward that comes [only at the end](RewardSpace::is_final), the figure is 0 and the current cost is the
/// initial one until the episode is over.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The figure.
    pub value: f64,
    /// The cost at the start.
    pub initial: f64,
    /// The cost now.
    pub current: f64,
    /// The baseline's cost, if the reward has one.
    pub baseline: Option<f64>,
    /// Whether a gain ratio was divided by the initial cost, because the baseline gains nothing.
    pub baseline_gains_nothing: bool,
}

/// The observation that holds the reward's baseline.
pub(super) fn baseline_of(reward: &RewardSpace) -> Option<&str> {
    match &reward.formula {
        Formula::GainRatio(name) | Formula::SizeRatio(name) | Formula::Saving(name) => Some(name),
        _ => None,
    }
}

/// The observation that gives the reward's initial cost, if that need not be measured at the start. A final cost
/// may have no value there, so a formula that does not use it takes the baseline in its place.
pub(super) fn initial_of(reward: &RewardSpace) -> Option<&str> {
    let is_unused = matches!(reward.formula, Formula::SizeRatio(_) | Formula::Saving(_));
    reward.initial.as_deref().or_else(|| baseline_of(reward).filter(|_| reward.is_final && is_unused))
}

impl Score {
    /// The score of a reward that is computed from no cost.
    #[doc(hidden)]
    pub fn without_costs(value: f64) -> Self {
        Self { value, initial: f64::NAN, current: f64::NAN, baseline: None, baseline_gains_nothing: false }
    }

    pub(super) fn new(reward: &RewardSpace, initial: f64, baseline: Option<f64>, current: f64) -> Self {
        // A program can shrink to nothing, and its reward must stay finite.
        let over = |top: f64, bottom: f64| top / if bottom == 0.0 { 1.0 } else { bottom.abs() };
        let (goal, against) = (reward.goal, baseline.unwrap_or(initial));
        let (gain, baseline_gain) = (goal.gain(initial, current), goal.gain(initial, against));
        let baseline_gains_nothing = matches!(reward.formula, Formula::GainRatio(_)) && baseline_gain <= 0.0;
        let value = match reward.formula {
            Formula::GainRatio(_) if !baseline_gains_nothing => gain / baseline_gain,
            Formula::GainRatio(_) | Formula::Normalized => over(gain, initial),
            Formula::SizeRatio(_) if goal == Goal::Minimize => over(against, current),
            Formula::SizeRatio(_) => over(current, against),
            Formula::Saving(_) => over(goal.gain(against, current), against),
            _ => gain,
        };
        Self { value, initial, current, baseline, baseline_gains_nothing }
    }
}

/// The observation `name` as a cost: a number, or the median of samples.
pub(crate) fn cost_of(name: &str, value: &Value) -> Result<f64> {
    let cost = match value {
        Value::DoubleTensor(samples) if !samples.is_empty() => Some(median(samples.iter().copied())),
        other => other.as_number(),
    };
    cost.filter(|cost| cost.is_finite()).ok_or_else(|| {
        let error = match value {
            Value::None => Error::unsupported("it has no value for this benchmark"),
            other => Error::invalid(format!("a cost must be a finite number, but this is {}", other.kind())),
        };
        error.with_subject(Subject::Observation(name.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(formula: Formula, initial: f64, baseline: f64, current: f64) -> (f64, bool) {
        let score = Score::new(&RewardSpace::new("r", "c", formula), initial, Some(baseline), current);
        (score.value, score.baseline_gains_nothing)
    }

    #[test]
    fn each_formula_gives_its_documented_figure() {
        let b = String::new;
        assert_eq!(score(Formula::Gain, 100., 60., 50.), (50., false));
        assert_eq!(score(Formula::Normalized, 100., 60., 50.), (0.5, false));
        assert_eq!(score(Formula::GainRatio(b()), 100., 60., 50.), (1.25, false));
        assert_eq!(score(Formula::SizeRatio(b()), 100., 60., 50.), (1.2, false));
        assert_eq!(score(Formula::Saving(b()), 100., 60., 50.), (1. / 6., false));
    }

    #[test]
    fn degenerate_costs_give_bounded_rewards() {
        let b = String::new;
        assert_eq!(score(Formula::GainRatio(b()), 100., 120., 50.), (0.5, true));
        assert_eq!(score(Formula::GainRatio(b()), 0., 0., 0.), (0., true));
        assert_eq!(score(Formula::SizeRatio(b()), 10., 5., 0.), (5., false));
    }

    #[test]
    fn samples_count_by_their_median() {
        assert_eq!(cost_of("c", &vec![9., 1., 2.].into()), Ok(2.));
        assert_eq!(cost_of("c", &vec![9., 1., 2., 4.].into()), Ok(3.));
        assert!(cost_of("c", &Value::None).is_err());
    }
}

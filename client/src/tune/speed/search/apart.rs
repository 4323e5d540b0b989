//! Finding the hot functions, and having each compiled by itself.

use optgym_proto::Result;

use super::Search;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::tools::HotSpot;
use crate::racing;
use crate::tune::speed::track::{Entrant, Rules, Verdict};

/// Keeping functions out of line may lose this much, since their own choices can make up for it.
const BEARABLE: f64 = 0.025;

impl Search<'_, '_> {
    pub(super) fn hot_spots(&mut self, entrant: &Entrant) -> Result<Vec<HotSpot>> {
        if self.menu.function_knobs.is_empty() {
            return Ok(Vec::new());
        }
        let (Entrant { choices, built }, tool) = (entrant.clone(), self.track.tool);
        let mut symbols = self.track.stopwatch.sample(&built.file)?;
        racing::keep_hot(&mut symbols);
        let end = self.track.trials.search_time();
        let spots = self.track.prepare(&[choices], end, |choices| tool.hot_spots(choices, &symbols)).pop();
        tracing::debug!(?symbols, ?spots, "the artifact was sampled");
        Ok(spots.flatten().unwrap_or_default())
    }

    /// Sets the hot functions apart, and keeps those that run long from being inlined unless that is clearly slower.
    /// Each can then have the choices that suit it. Returns them, or none if they cannot be set apart.
    pub(super) fn take_apart(&mut self) -> Result<Vec<HotSpot>> {
        let (whole, tool, end) = (self.best().clone(), self.track.tool, self.track.trials.search_time());
        let spots = self.hot_spots(&whole)?;
        if !self.set_apart(&spots)? {
            return Ok(Vec::new());
        } else if whole.choices.functions().next().is_some() || !self.track.trials.has_room(10) {
            return Ok(spots);
        }
        let long = self.track.prepare(std::slice::from_ref(&whole.choices), end, |_| tool.long_running());
        let long: Vec<_> = long.into_iter().flatten().flatten().collect();
        if long.iter().all(|name| spots.iter().any(|spot| spot.name == *name)) {
            return Ok(spots);
        }
        let choices = whole.choices.with(long.into_iter().map(|name| Choice(Scope::NoInline, name)));
        let Some(Some(divided)) = self.track.build(&[choices], end).pop() else { return Ok(spots) };
        let (finer, best) = (self.hot_spots(&divided)?, self.best().clone());
        let built = self.track.build(&[self.with_apart(&divided.choices, &finer)], end);
        Ok(match self.track.enter(&best, built, Rules::Measure(8))?.remove(0) {
            Verdict::Raced(entrant, standing) if standing.gain > -BEARABLE => {
                self.promote(entrant, standing.gain);
                finer
            }
            _ => spots,
        })
    }

    fn with_apart(&self, choices: &Choices, spots: &[HotSpot]) -> Choices {
        let apart =
            |spot: &HotSpot| Some(Choice(Scope::Function(spot.name.clone()), self.menu.apart?.into()));
        choices.with(spots.iter().filter_map(apart).filter(|Choice(scope, word)| !choices.has(scope, word)))
    }

    /// Makes the incumbent one whose hot functions are compiled by themselves, even at a small loss. The closing race
    /// goes back if nothing makes up for that. Returns false if there is no such artifact.
    pub(super) fn set_apart(&mut self, spots: &[HotSpot]) -> Result<bool> {
        let best = self.best().clone();
        let choices = self.with_apart(&best.choices, spots);
        if choices == best.choices {
            return Ok(true);
        }
        let built = self.track.build(std::slice::from_ref(&choices), self.track.trials.search_time());
        match self.track.enter(&best, built, Rules::Measure(3))?.remove(0) {
            Verdict::Raced(entrant, standing) => self.promote(entrant, standing.gain),
            Verdict::Same => self.chain.last_mut().expect("it has the best").0.choices = choices,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

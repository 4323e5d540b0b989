//! What follows a search for speed: a fresh race of its incumbents, a check against luck, and the advice.

use std::time::Duration;

use optgym_proto::Result;
use optgym_service::execution::Comparison;

use super::track::{Entrant, Rules, Track, Verdict};
use crate::linked::choices::{Choice, Choices};
use crate::linked::menu::Tradeoff;
use crate::racing::{OFFSETS, Standing};
use crate::tune::outcome::{Advice, Contribution};
use crate::tune::timing::{Pairs, Which};

/// The closing race has at most this many incumbents.
const FINALISTS: usize = 7;
/// The fewest laps of a race, and the most.
const LAPS: (usize, usize) = (3, 12);
const MAX_PAIRS: usize = 40;
/// Advice is given where it gains this much.
const WORTH_ADVISING: f64 = 0.01;
/// About how many runs all this takes where there is time, with the final pairs.
pub const RUNS: u32 = 200;

/// Until when a part of the closing may go on: for this share of the time that is left. With steps, there is no limit.
pub fn deadline(track: &Track<'_>, share: f64) -> Option<Duration> {
    let (trials, now) = (&track.trials, track.trials.elapsed());
    let limit = if trials.is_interrupted() { Some(now) } else { trials.time_limit() };
    limit.map(|limit| now + limit.saturating_sub(now).mul_f64(share))
}

pub fn is_before(track: &Track<'_>, end: Option<Duration>) -> bool {
    end.is_none_or(|end| track.trials.elapsed() < end && !track.trials.is_interrupted())
}

/// Races all of them for the same number of laps, in this share of the time that is left.
fn measure(
    track: &mut Track<'_>,
    incumbent: &Entrant,
    all: &[Entrant],
    rules: Rules,
    share: f64,
) -> Result<Vec<Option<Standing>>> {
    let (end, least) = (deadline(track, share), track.runs + (LAPS.0 * (all.len() + 1)) as u64);
    let verdicts = track.race(incumbent, all, rules, |track| track.runs < least || is_before(track, end))?;
    Ok(verdicts.iter().map(Verdict::standing).collect())
}

/// Picks one of the `chain`, which begins with the stock artifact, and says what each step to it has gained.
pub fn pick(track: &mut Track<'_>, chain: &[Entrant]) -> Result<(Entrant, Vec<Contribution>)> {
    let (stock, rest) = chain.split_first().expect("the stock artifact is there");
    // The first steps are the large ones.
    let (first, later) = rest.split_at(rest.len().min(3));
    let later = later.rchunks(later.len().div_ceil(FINALISTS - first.len()).max(1)).rev();
    let finalists: Vec<_> = first.iter().chain(later.filter_map(<[_]>::last)).cloned().collect();
    let standings = measure(track, stock, &finalists, Rules::Measure(LAPS.1), 0.35)?;
    let mut raced: Vec<_> =
        finalists.iter().zip(standings).filter_map(|(each, standing)| Some((each, standing?))).collect();
    tracing::debug!(gains = ?raced.iter().map(|(_, standing)| standing.gain).collect::<Vec<_>>(), "the incumbents have raced");

    // A later one has beaten the earlier ones once, so it is dropped only if it is clearly behind.
    let most = raced.iter().map(|(_, standing)| standing.gain).fold(f64::MIN, f64::max);
    raced.truncate(raced.iter().rposition(|(_, each)| each.gain + each.error >= most).map_or(0, |at| at + 1));
    let (mut before, mut contributions) = ((stock, 0.0), Vec::new());
    for (entrant, Standing { gain, .. }) in raced {
        let words =
            |new: &Choices, old: &Choices| new.added_to(old).map(|each| Choice::to_string(&each)).collect();
        contributions.push(Contribution {
            added: words(&entrant.choices, &before.0.choices),
            removed: words(&before.0.choices, &entrant.choices),
            speedup: (gain - before.1).exp(),
        });
        before = (entrant, gain);
    }
    Ok((before.0.clone(), contributions))
}

/// Compares `best` with the stock artifact in fresh pairs, over other layouts of both. `None` if a run goes wrong.
pub fn against_luck(track: &mut Track<'_>, stock: &Entrant, best: &Entrant) -> Result<Option<Comparison>> {
    let (tool, end, mut shifted) = (track.tool, deadline(track, 0.25), Vec::new());
    for bytes in OFFSETS {
        let both = [stock, best].map(|each| each.choices.clone());
        let files = track.prepare(&both, end, |choices| Ok(tool.shifted(choices, bytes)));
        shifted.extend(<[_; 2]>::try_from(Vec::from_iter(files.into_iter().flatten().flatten())));
    }
    let layouts = shifted.iter().map(|files: &[Vec<u8>; 2]| [&files[0][..], &files[1][..]]);
    let unmoved = shifted.is_empty().then_some([&stock.built.file[..], &best.built.file[..]]);
    let layouts: Vec<_> = layouts.chain(unmoved).collect();
    let (end, round) = (deadline(track, 0.4), 2 * layouts.len());
    let is_clear =
        |pairs: &Pairs| pairs.len().is_multiple_of(round) && pairs.compare_all().low > 1.0 + WORTH_ADVISING;
    let wants_more = |pairs: &Pairs| pairs.len() < MAX_PAIRS && !is_clear(pairs) && is_before(track, end);
    let comparison =
        Pairs::measure(track.stopwatch, &layouts, Which::Seen, wants_more)?.map(|pairs| pairs.compare_all());
    tracing::debug!(layouts = layouts.len(), ?comparison, "the best was checked against luck");
    Ok(comparison)
}

/// Those of the tradeoffs that make `best` clearly faster.
pub fn advice(track: &mut Track<'_>, best: &Entrant, tradeoffs: &[Tradeoff]) -> Result<Vec<Advice>> {
    let all: Vec<_> = tradeoffs.iter().map(|tradeoff| best.choices.with(tradeoff.choices.clone())).collect();
    let built = tradeoffs.iter().zip(track.build(&all, deadline(track, 0.4)));
    let is_other = |each: &Entrant| each.built.image.digest != best.built.image.digest;
    let (tradeoffs, entrants): (Vec<_>, Vec<_>) =
        built.filter_map(|(tradeoff, entrant)| Some((tradeoff, entrant.filter(is_other)?))).unzip();
    let standings = measure(track, best, &entrants, Rules::MeasureAnyOutput(LAPS.1), 0.25)?;
    let advice = |(tradeoff, standing): (&Tradeoff, Option<Standing>)| {
        let Standing { gain, .. } =
            standing.filter(|each| each.gain > WORTH_ADVISING.max(2.0 * each.error))?;
        Some(Advice { speedup: Some(gain.exp()), ..Advice::of(tradeoff) })
    };
    Ok(tradeoffs.into_iter().zip(standings).filter_map(advice).collect())
}

//! Mining a prior from the results of searches.

mod endings;
mod subject;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use optgym_proto::{Error, Hints, Part, Prior, Result, Value};
use optgym_service::lock;

use self::subject::Subject;
use super::SearchResult;
use super::strategies::{before_local_tail, of_part};
use super::trial::episode::unscoped;
use super::trial::task::hints;
use super::trial::walker::part_benchmark;
use crate::threads::in_parallel;
use crate::{CompilerEnv, Env, Query};

const MAX_STARTS: usize = 24;
/// A start is cut to this many actions. The rest of a long result is particular to its program.
const LONGEST_START: usize = 30;
const LONGEST_SEQUENCE: usize = 120;
const LONGEST_ENDING: usize = 8;
/// How many starts a search is taken to have tried when it turns to the endings.
const STARTS_TRIED: usize = 4;
/// How many phrases are weighed, and how many kept, for whole programs and for parts.
const FOR_WHOLES: (usize, usize) = (120, 20);
const FOR_PARTS: (usize, usize) = (400, 100);
/// The least size of a part that is worth trying them on.
const SMALLEST_PART: i64 = 12;

type Lists = Vec<Vec<Value>>;

/// An environment for each core, and what is known of their actions.
struct Lab<'a> {
    envs: Vec<CompilerEnv>,
    hints: &'a Hints,
    local: Vec<Value>,
    slow: Vec<Value>,
    experimental: Vec<Value>,
}

impl Lab<'_> {
    /// Does `work` for each item, on all cores.
    fn map<T: Sync, R: Send>(
        &mut self,
        items: &[T],
        work: impl Fn(&mut CompilerEnv, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (jobs, idle) = (self.envs.len(), Mutex::new(Vec::from_iter(&mut self.envs)));
        let work_on = |item: &T| {
            let env = lock(&idle).pop().expect("there is one for each job");
            let result = work(env, item);
            lock(&idle).push(env);
            result
        };
        in_parallel(jobs, items, work_on).into_iter().collect()
    }

    /// About how long a trial of `phrase` takes, in ordinary actions.
    fn price(&self, phrase: &[Value]) -> f64 {
        let measuring = if self.hints.is_cheap { 2.0 } else { 25.0 };
        measuring
            + phrase.iter().map(|action| if self.slow.contains(action) { 12.0 } else { 1.0 }).sum::<f64>()
    }

    /// Names that the action space lacks are passed over.
    fn actions(&self, names: &[String]) -> Vec<Value> {
        names.iter().filter_map(|name| self.envs[0].action_space().action(name).ok()).collect()
    }

    fn names(&self, lists: &[Vec<Value>]) -> Vec<Vec<String>> {
        let name = |action| self.envs[0].action_space().name_of(action);
        lists.iter().map(|list| list.iter().map(name).collect()).collect()
    }

    /// How many of the actions all parts must share.
    fn shared(&self, actions: &[Value]) -> usize {
        if self.hints.split.is_some() { before_local_tail(actions, &self.local) } else { actions.len() }
    }
}

/// Makes a prior from `results`, which must share an environment and an objective.
///
/// The beginning of each result, and each of the environment's own starts, is tried on every result's benchmark.
/// Starts are then picked one at a time, each for adding the most to what the earlier ones save. Endings are picked
/// in the same way, from the stretches of the results that brought a gain.
/// `progress` is told how many benchmarks are done with the starts.
pub fn mine(results: &[SearchResult], mut progress: impl FnMut(usize)) -> Result<Prior> {
    let first = results.first().ok_or_else(|| Error::invalid("there are no results to mine"))?;
    let kind =
        |result: &SearchResult| [&result.env, &result.action_space, &result.objective].map(String::clone);
    if let Some(other) = results.iter().find(|other| kind(other) != kind(first)) {
        let (first, other) = (kind(first).join(" "), kind(other).join(" "));
        return Err(Error::invalid(format!(
            "a prior is for one kind of search, and these are {first} and {other}"
        )));
    }
    let mut env = first.env_builder(None)?.build()?;
    env.reset_to(first.load_benchmark(&[Path::new(".")])?)?;
    let hints = hints(&mut env, &first.objective)?;
    // Timings must not disturb each other.
    let cores = if hints.is_cheap || hints.parts.is_some() { super::cores() } else { 1 };
    let envs = (0..cores).map(|_| env.fork()).collect::<Result<_>>()?;
    let (local, slow, experimental) = Default::default();
    let mut lab = Lab { envs, hints: &hints, local, slow, experimental };
    [lab.local, lab.slow, lab.experimental] =
        [&hints.local, &hints.slow, &hints.experimental].map(|names| lab.actions(names));

    let program = |result: &SearchResult| {
        Ok(Subject {
            benchmark: result.load_benchmark(&[Path::new(".")])?,
            observation: result.objective.clone(),
            goal: result.goal,
            is_cheap: hints.is_cheap,
            scale: result.baseline.abs().max(f64::MIN_POSITIVE),
            actions: lab.actions(&result.actions),
            cost: result.goal.gain(result.best, 0.0),
        })
    };
    let found = results.iter().map(program).collect::<Result<Vec<_>>>()?;
    let baselines: Vec<_> = results.iter().map(|result| result.goal.gain(result.baseline, 0.0)).collect();
    let (starts, mut begun) = starts(&mut lab, &found, &baselines, &mut progress)?;
    let gainers = found.into_iter().zip(baselines).filter(|(found, baseline)| found.cost < *baseline);
    let (mut sequences, phrases) = lessons(&mut lab, &Vec::from_iter(gainers.map(|(found, _)| found)))?;
    sequences.iter_mut().for_each(|sequence| sequence.truncate(LONGEST_SEQUENCE));

    let mut prior = Prior::default();
    (prior.starts, prior.sequences) = (lab.names(&starts), lab.names(&sequences));
    if hints.split.is_some() {
        let (mut local, mut others): (Vec<_>, Vec<_>) =
            phrases.into_iter().partition(|each| lab.shared(each) == 0);
        others.truncate(if hints.is_cheap { FOR_WHOLES.0 } else { 0 });
        local.truncate(if hints.is_cheap { FOR_PARTS.0 } else { FOR_PARTS.0 / 2 });
        let mut endings = endings::order(&mut lab, &mut begun, others, FOR_WHOLES.1)?;
        let parts = lab.map(&begun, |env, program| parts(env, &hints, program))?.concat();
        let parts = &mut Vec::from_iter(parts.into_iter().map(|(_, part)| part));
        endings.extend(endings::order(&mut lab, parts, local, FOR_PARTS.1)?);
        prior.endings = lab.names(&endings);
    }
    Ok(prior)
}

/// The starts, and each program after the best of the first few.
fn starts(
    lab: &mut Lab<'_>,
    found: &[Subject],
    baselines: &[f64],
    progress: &mut impl FnMut(usize),
) -> Result<(Lists, Vec<Subject>)> {
    let (hints, separately) = (lab.hints, lab.actions(&lab.hints.separately));
    let mut candidates: Vec<_> = hints.prior.starts.iter().map(|names| lab.actions(names)).collect();
    for (Subject { actions, .. }, _) in
        found.iter().zip(baselines).filter(|(each, baseline)| each.cost < **baseline)
    {
        // An action for particular parts means nothing to another program.
        let is_for_all = |action: &&Value| action.as_scoped().is_none() && !separately.contains(action);
        // Where measuring is costly, results are little trimmed, and what follows such an action is mostly noise.
        let end = if hints.is_cheap { actions.len() } else { actions.iter().take_while(is_for_all).count() };
        candidates.push(actions[..end].iter().filter(is_for_all).take(LONGEST_START).cloned().collect());
    }
    candidates = by_frequency(candidates);

    let mut table = Vec::new();
    for program in found {
        let fresh = Subject { actions: Vec::new(), ..program.clone() };
        table.push(lab.map(&candidates, |env, actions| fresh.best_along(env, actions))?);
        progress(table.len());
    }
    let (mut starts, mut reached, mut begun) = (Vec::new(), baselines.to_vec(), vec![None; found.len()]);
    while starts.len() < MAX_STARTS {
        let adds = |at: usize| {
            let rows = table.iter().zip(&reached).zip(found);
            let saved = rows
                .map(|((row, so_far), program)| ((so_far - row[at].1) / program.scale).max(0.0).powf(0.7));
            saved.sum::<f64>() / (30.0 + lab.price(&candidates[at]))
        };
        let Some(best) =
            (0..candidates.len()).filter(|&at| adds(at) > 0.0).max_by(|&a, &b| adds(a).total_cmp(&adds(b)))
        else {
            break;
        };
        for (at, &(length, cost)) in table.iter().map(|row| &row[best]).enumerate() {
            reached[at] = cost.min(reached[at]);
            let is_better = begun[at].as_ref().is_none_or(|known: &Subject| cost < known.cost);
            if is_better && cost.is_finite() && starts.len() < if hints.is_cheap { STARTS_TRIED } else { 1 } {
                begun[at] =
                    Some(Subject { actions: candidates[best][..length].to_vec(), cost, ..found[at].clone() });
            }
        }
        starts.push(candidates[best].clone());
    }
    Ok((starts, begun.into_iter().flatten().collect()))
}

/// The parts of a program in its state, by name.
fn parts(env: &mut CompilerEnv, hints: &Hints, program: &Subject) -> Result<Vec<(String, Subject)>> {
    let Some(split) = &hints.split else { return Ok(Vec::new()) };
    env.reset_to(&program.benchmark)?;
    env.apply(&program.actions, &Query::default())?;
    let mut subjects = Vec::new();
    for Part { name, size, contents, .. } in Part::from_list(env.observe(&split.observation)?)? {
        let benchmark = part_benchmark(split, contents);
        let part = Subject { benchmark, observation: split.cost.clone(), ..program.clone() };
        if size >= SMALLEST_PART {
            subjects.extend(part.at(env, &[])?.map(|part| (name, part)));
        }
    }
    Ok(subjects)
}

/// The lists of actions that the results took on whole programs and on parts, and the stretches of them that brought
/// a gain, the commonest first.
fn lessons(lab: &mut Lab<'_>, found: &[Subject]) -> Result<(Lists, Lists)> {
    let (hints, shared): (_, Vec<_>) =
        (lab.hints, found.iter().map(|each| (each, lab.shared(&each.actions))).collect());
    let taught = lab.map(&shared, |env, &(program, shared)| {
        let (start, rest) = program.actions.split_at(shared);
        let mut sequences = vec![Vec::from_iter(start.iter().map(unscoped).cloned())];
        let mut phrases = Vec::new();
        if let Some(fresh) = program.at(env, &[])?.filter(|_| hints.is_cheap) {
            let stretches = fresh.gains_along(env, start)?.into_iter();
            phrases.extend(stretches.map(|range| sequences[0][range].to_vec()));
        }
        let mut parts = parts(env, hints, &Subject { actions: start.to_vec(), ..program.clone() })?;
        // The largest have the most to teach.
        parts.sort_by(|a, b| b.1.cost.total_cmp(&a.1.cost));
        for (rank, (name, part)) in parts.into_iter().enumerate() {
            let own = of_part(rest, &name);
            phrases.extend(part.gains_along(env, &own)?.into_iter().map(|range| own[range].to_vec()));
            sequences.extend((rank < 2).then_some(own));
        }
        if rest.iter().all(|action| action.as_scoped().is_none()) {
            sequences = vec![program.actions.iter().map(unscoped).cloned().collect()];
        }
        Ok((sequences, by_frequency(phrases)))
    })?;
    let (sequences, phrases): (Vec<_>, Vec<_>) = taught.into_iter().unzip();
    let mut phrases = phrases.concat();
    // A rare action may gain much, so each has its chance, with the usual tidying after it.
    let tidy = hints.targeted.as_ref().map_or(Vec::new(), |targeted| lab.actions(&targeted.then));
    for action in
        lab.local.iter().filter(|action| hints.allows_experimental || !lab.experimental.contains(action))
    {
        let tidied = [std::slice::from_ref(action), if hints.is_cheap { &tidy } else { &[] }].concat();
        phrases.extend([tidied.clone(), tidied]);
    }
    phrases.extend(hints.prior.endings.iter().map(|names| lab.actions(names)));
    phrases.retain(|phrase| phrase.len() <= LONGEST_ENDING);
    Ok((by_frequency(sequences.concat()), by_frequency(phrases)))
}

/// Each list that is not empty, once: the commonest first, and of those the shortest.
fn by_frequency(lists: Lists) -> Lists {
    let mut counts = HashMap::new();
    for (at, list) in lists.into_iter().enumerate().filter(|(_, list)| !list.is_empty()) {
        counts.entry(format!("{list:?}")).or_insert((0, at, list)).0 += 1;
    }
    let mut lists: Vec<_> = counts.into_values().collect();
    lists.sort_by_key(|(count, at, list)| (std::cmp::Reverse(*count), list.len(), *at));
    lists.into_iter().map(|(.., list)| list).collect()
}

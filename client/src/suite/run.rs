//! Running a campaign's searches on all its cores.
//!
//! Searches that share nothing scale better than one search on many cores, and fill the gaps in which another
//! loads, validates or trims. So each core takes a benchmark of its own for as long as there are enough.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use optgym_proto::Result;
use optgym_service::lock;

use super::journal::Journal;
use super::{Campaign, Event, Member, Outcome};
use crate::reduce::Episode;
use crate::search::{Budget, SearchResult, Update, check_space, interrupted_early, watch};
use crate::{Benchmark, Env};

/// The jobs for a search that starts while `waiting` benchmarks, itself included, have yet to start, in a run
/// of `total`. Cores that would have nothing to do go to the last searches.
fn share(budget: Budget, jobs: usize, total: usize, waiting: usize) -> usize {
    match budget {
        // These end in rounds, and the last round divides the cores.
        Budget::Time(_) => match total % jobs {
            last if waiting <= last => jobs / last + usize::from(waiting <= jobs % last),
            _ => 1,
        },
        // These end at any time, and a thread too many changes no result.
        Budget::Steps(_) => jobs.div_ceil(waiting),
    }
}

struct Run<'a> {
    campaign: &'a Campaign,
    listener: &'a (dyn Fn(Event<'_>) + Sync),
    settings: String,
    journal: Mutex<Option<Journal>>,
    /// `None` where one search at a time takes the jobs as they were given.
    jobs: Option<usize>,
    /// How many benchmarks are likely to need a search, and how many of those have yet to start.
    total: usize,
    waiting: AtomicUsize,
    next: AtomicUsize,
    /// The outcomes that are in order, and those that wait for an earlier one.
    outcomes: Mutex<(Vec<Outcome>, BTreeMap<usize, Outcome>)>,
}

impl Campaign {
    /// Searches each benchmark, in `env` and in as many more like it as there are cores to fill. A benchmark that
    /// fails stops no other. After an interrupt, those that had no result yet have no outcome, unless there is only one.
    ///
    /// With one benchmark, `env` is left in its best state, if its outcome [says so](Outcome::is_reached).
    pub fn run(
        &self,
        env: &mut dyn Env,
        another: impl Fn() -> Result<Box<dyn Env>>,
        listener: impl Fn(Event<'_>) + Sync,
    ) -> Result<Vec<Outcome>> {
        check_space(env)?;
        let settings = self.settings_digest(env)?;
        let open = |path| if self.resume { Journal::resumed(path, &settings) } else { Journal::anew(path) };
        let journal = self.save.as_deref().map(open).transpose()?;
        if let Some(backup) = journal.as_ref().and_then(Journal::backup) {
            let what = if self.resume {
                "the damaged file goes"
            } else {
                "not resuming; the results of an earlier run go"
            };
            let text = format!("{what} to {}", backup.display());
            listener(Event::Notice(&text));
        }
        let is_done = |name| {
            journal.as_ref().and_then(|journal| journal.get(name)).is_some_and(SearchResult::is_finished)
        };
        let total = self.benchmarks().filter(|name| !is_done(name)).count();

        // Measurements of time would disturb each other.
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = (!self.search.is_measured(env)?).then(|| self.search.jobs.unwrap_or_else(cores).max(1));
        let others = (1..jobs.unwrap_or(1).min(self.members.len())).map(|_| another());
        let others = others.collect::<Result<Vec<_>>>()?;
        let run = Run {
            campaign: self,
            listener: &listener,
            settings,
            journal: Mutex::new(journal),
            jobs,
            total,
            waiting: AtomicUsize::new(total),
            next: AtomicUsize::new(0),
            outcomes: Mutex::default(),
        };
        std::thread::scope(|scope| {
            for mut env in others {
                let run = &run;
                scope.spawn(move || run.work(&mut *env));
            }
            run.work(env);
        });

        // An interrupt can leave a gap before some outcomes.
        let (mut outcomes, early) = std::mem::take(&mut *lock(&run.outcomes));
        outcomes.extend(early.into_values().inspect(|outcome| listener(Event::Settled(outcome))));
        // The file is complete as it is, and this only tidies it.
        if let Some(Err(error)) = lock(&run.journal).take().map(|journal| journal.finish(self.benchmarks())) {
            listener(Event::Notice(&error.to_string()));
        }
        Ok(outcomes)
    }
}

impl Run<'_> {
    fn work(&self, env: &mut dyn Env) {
        while !self.campaign.search.interrupt.load(Relaxed) {
            let position = self.next.fetch_add(1, Relaxed);
            let Some(Member { suite, name }) = self.campaign.members.get(position) else { return };
            let (mut resumed, mut is_reached, mut errors) = (false, false, Vec::new());
            #[cfg(feature = "llvm")]
            let mut recorded = None;
            let load = || self.load(name).inspect_err(|_| _ = self.take_turn());
            let result = self.unless_interrupted(load).and_then(|benchmark| {
                let earlier = self.earlier(&benchmark);
                resumed = earlier.is_some();
                let result;
                (result, is_reached) = match earlier {
                    Some(result) if self.campaign.members.len() > 1 => (result, false),
                    Some(result) => {
                        self.unless_interrupted(|| result.reach(env, &benchmark)).map(|()| (result, true))?
                    }
                    None => self.search(env, &benchmark)?,
                };
                errors.extend(result.error.clone().map(|error| error.context("the search ended early")));
                if !resumed && let Some(journal) = &mut *lock(&self.journal) {
                    errors.extend(journal.add(&result).err());
                }
                #[cfg(feature = "llvm")]
                match self.campaign.recipe.as_ref().map(|recipe| recipe.record(env, &benchmark, &result)) {
                    Some(Err(error)) => errors.push(error.context("the result is not in the recipe")),
                    entry => recorded = entry.and_then(Result::ok).flatten(),
                }
                Ok(result)
            });
            if self.campaign.members.len() > 1
                && result.as_ref().is_err_and(|error| *error == interrupted_early())
            {
                return;
            }
            let (suite, benchmark) = (suite.clone(), name.clone());
            self.settle(
                position,
                Outcome {
                    suite,
                    benchmark,
                    result,
                    resumed,
                    is_reached,
                    #[cfg(feature = "llvm")]
                    recorded,
                    errors,
                },
            );
        }
    }

    fn unless_interrupted<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let interrupt = self.campaign.search.interrupt.clone();
        watch::unless(move || interrupt.load(Relaxed), work).ok_or_else(interrupted_early)?
    }

    fn load(&self, name: &str) -> Result<Benchmark> {
        #[cfg(feature = "llvm")]
        if let Some(recipe) = &self.campaign.recipe {
            return recipe.load(name, &self.campaign.load);
        }
        Benchmark::load_with(name, &self.campaign.load)
    }

    /// Counts one benchmark as started, and returns how many were waiting.
    fn take_turn(&self) -> usize {
        self.waiting.fetch_update(Relaxed, Relaxed, |waiting| waiting.checked_sub(1)).unwrap_or(usize::MAX)
    }

    /// The result of an earlier run, if that ran its course on the same files.
    fn earlier(&self, benchmark: &Benchmark) -> Option<SearchResult> {
        let result =
            lock(&self.journal).as_ref()?.get(benchmark.name()).cloned().filter(SearchResult::is_finished)?;
        if result.benchmark_digest == benchmark.digest().to_string() {
            return Some(result);
        }
        (self.listener)(Event::Notice(&format!("{} has changed, so it is searched again", benchmark.name())));
        None
    }

    fn search(&self, env: &mut dyn Env, benchmark: &Benchmark) -> Result<(SearchResult, bool)> {
        let (mut search, waiting) = (self.campaign.search.clone(), self.take_turn());
        if let Some(policy) = &self.campaign.policy {
            let result = self.unless_interrupted(|| {
                SearchResult::of_policy(policy, env, benchmark, search.objective.as_deref())
            });
            return result
                .map(|result| (SearchResult { settings_digest: self.settings.clone(), ..result }, true));
        }
        let notice = |text: &str| (self.listener)(Event::Notice(text));
        search.jobs = self.jobs.map(|jobs| share(search.budget, jobs, self.total, waiting)).or(search.jobs);

        #[cfg(feature = "llvm")]
        {
            search.is_for_recipe = self.campaign.recipe.is_some();
        }

        let mut template = Episode::new(env, benchmark.clone(), Vec::new())?;
        template.observation = search.objective.clone();
        let collector = self.campaign.failures.as_ref().map(|failures| failures.collector(template));
        if let Some(collector) = collector.clone() {
            let own = search.on_failure.take();
            search.on_failure = Some(Arc::new(move |failure| {
                collector.add(failure);
                own.iter().for_each(|own| own(failure));
            }));
        }
        let name = benchmark.name();
        let result = search.run_for(env, benchmark, self.campaign.output.as_deref(), |news| match news {
            Update::Progress(progress) => (self.listener)(Event::Progress(name, progress)),
            Update::Loaded(text) => notice(&text),
            Update::Cost(text) => notice(&format!("{name}: {text}")),
        });
        for saved in collector.iter().flat_map(|collector| collector.outcomes()) {
            notice(&match saved {
                Ok(path) => {
                    format!("{name}: an episode failed; `optgym reduce` can shrink {}", path.display())
                }
                Err(error) => format!("{name}: an episode failed, and was not saved: {error}"),
            });
        }
        result.map(|(result, is_reached)| {
            (SearchResult { settings_digest: self.settings.clone(), ..result }, is_reached)
        })
    }

    fn settle(&self, position: usize, outcome: Outcome) {
        let (settled, early) = &mut *lock(&self.outcomes);
        (self.listener)(Event::Ended(&outcome));
        early.insert(position, outcome);
        while let Some(outcome) = early.remove(&settled.len()) {
            (self.listener)(Event::Settled(&outcome));
            settled.push(outcome);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_searches_take_the_cores_that_are_left() {
        let shares = |budget, jobs, total| -> Vec<_> {
            (1..=total).rev().map(|waiting| share(budget, jobs, total, waiting)).collect()
        };
        let time = Budget::Time(Default::default());
        assert_eq!(shares(time, 8, 1), [8]);
        assert_eq!(shares(time, 8, 3), [2, 3, 3]);
        assert_eq!(shares(time, 2, 4), [1, 1, 1, 1]);
        assert_eq!(shares(time, 4, 6), [1, 1, 1, 1, 2, 2]);
        assert_eq!(shares(Budget::Steps(1), 4, 6), [1, 1, 1, 2, 2, 4]);
    }
}

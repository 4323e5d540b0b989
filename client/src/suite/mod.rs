//! Searching many benchmarks: side by side, saved as it goes, and summed up in tables, CSV and a page.

mod journal;
mod report;
mod run;
mod spreadsheet;
mod table;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use optgym_proto::{Digest, Error, Result};
pub use report::write_report;
pub use spreadsheet::{Columns, write_csv};
pub use table::{Table, figure, tables};

use crate::benchmark::paths::utf8;
#[cfg(feature = "llvm")]
use crate::recipe::{Recorded, Recorder};
use crate::reduce::Failures;
use crate::search::{Budget, Progress, Search, SearchResult};
use crate::{Benchmark, Env, LoadOptions, Policy};

/// One search for each of a list of benchmarks.
#[derive(Debug)]
#[non_exhaustive]
pub struct Campaign {
    /// The settings of each search. Its jobs are shared among the benchmarks.
    pub search: Search,
    /// With a policy nothing is searched, and each result is that policy's episode.
    pub policy: Option<Policy>,
    /// The file that each result is added to as soon as it is known.
    pub save: Option<PathBuf>,
    /// Whether to keep the results that are in that file, and search only the other benchmarks.
    pub resume: bool,
    /// The recipe that each result goes in.
    #[cfg(feature = "llvm")]
    pub recipe: Option<Recorder>,
    /// Where episodes that crash, hang or give wrong output are saved.
    pub failures: Option<Failures>,
    /// An observation that will be wanted of the best state. A benchmark that has none is refused before its search.
    pub output: Option<String>,
    load: LoadOptions,
    members: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    suite: String,
    name: String,
}

/// What came of one benchmark.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The set that it was named through, or else its dataset, database or folder.
    pub suite: String,
    /// Its name.
    pub benchmark: String,
    /// Its result, or why it could not be searched.
    pub result: Result<SearchResult>,
    /// Whether the result is an earlier run's.
    pub resumed: bool,
    /// Whether the environment was left in the result's state. After a failure or an interrupt it may not be.
    pub is_reached: bool,
    /// What the recipe now does for it.
    #[cfg(feature = "llvm")]
    pub recorded: Option<Recorded>,
    /// What went wrong though there is a result: in the search, or in saving or recording it.
    pub errors: Vec<Error>,
}

/// What a campaign tells of while it runs, from any of its threads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Something that the user should know.
    Notice(&'a str),
    /// How the search of this benchmark is going.
    Progress(&'a str, Progress),
    /// A benchmark is done with.
    Ended(&'a Outcome),
    /// So are all those before it. These come in the order of the list.
    Settled(&'a Outcome),
}

impl Campaign {
    /// A campaign over `names`, each a benchmark or a set of them. Nothing is loaded yet.
    pub fn new(search: Search, names: &[impl AsRef<Path>], load: LoadOptions) -> Result<Self> {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for given in names {
            let given = utf8(given.as_ref())?;
            for name in Benchmark::expand(given, &load)?.into_iter().filter(|name| seen.insert(name.clone()))
            {
                let suite = if name == given { family(given) } else { plain(given).trim_end_matches('/') };
                members.push(Member { suite: suite.to_owned(), name });
            }
        }
        Ok(Self {
            search,
            policy: None,
            save: None,
            resume: false,
            #[cfg(feature = "llvm")]
            recipe: None,
            failures: None,
            output: None,
            load,
            members,
        })
    }

    /// The names of its benchmarks.
    pub fn benchmarks(&self) -> impl ExactSizeIterator<Item = &str> {
        self.members.iter().map(|member| member.name.as_str())
    }

    /// A file in optgym's cache, which is the same whenever this campaign is run from this folder.
    pub fn cached_path(&self, env: &dyn Env) -> Result<PathBuf> {
        let (here, load) = (std::env::current_dir().unwrap_or_default(), serde_json::json!(self.load));
        let digest = Digest::of(self.benchmarks()).then(self.settings_digest(env)?);
        let digest = digest.then(here.as_os_str().as_encoded_bytes()).then(load.to_string());
        Ok(optgym_service::cache_folder("results")?.join(format!("suite-{digest:.12}.json")))
    }

    /// Names all that a result depends on, but for its benchmark and the number of jobs.
    fn settings_digest(&self, env: &dyn Env) -> Result<String> {
        let (search, description, space) = (&self.search, env.description(), env.action_space());
        let objective = search.objective.as_ref().or(description.objectives.first().map(|o| &o.observation));
        let budget = match search.budget {
            Budget::Time(time) => format!("{} s", time.as_secs_f64()),
            Budget::Steps(steps) => format!("{steps} steps"),
        };
        let settings = serde_json::json!([
            [description.roles.env, env.base().compiler_version()?, description.roles.options],
            [env.base().parameters(), space.name, space.space.names()],
            [objective, search.strategy_name(), budget, search.seed, search.patience, search.prior],
        ]);
        let parts =
            [settings.to_string()].into_iter().chain(search.experimental.then(|| "experimental".into()));
        let policies = [("from", &search.policy), ("only", &self.policy)];
        let policies =
            policies.into_iter().filter_map(|(how, it)| Some(format!("{how} {}", it.as_ref()?.digest())));
        Ok(format!("{:.16}", Digest::of(parts.chain(policies))))
    }
}

fn plain(name: &str) -> &str {
    name.trim_start_matches("benchmark://").trim_start_matches("generator://")
}

/// The dataset of a URI, if that is what `name` is.
fn dataset(name: &str) -> Option<&str> {
    let (first, _) = plain(name).split_once('/')?;
    (crate::benchmark::is_dataset(first) && !Path::new(name).exists()).then_some(first)
}

/// The suite of a benchmark that was named by itself.
fn family(name: &str) -> &str {
    let database = name.to_ascii_lowercase().find(".json#").map(|at| &name[..at + ".json".len()]);
    let folder = || Some(name.rsplit_once('/')?.0).filter(|_| !name.starts_with("command:"));
    database.or_else(|| dataset(name)).or_else(folder).unwrap_or("files")
}

impl Outcome {
    /// Its name without that of its suite.
    fn short_name(&self) -> &str {
        let rest =
            plain(&self.benchmark).strip_prefix(&self.suite).and_then(|rest| rest.strip_prefix(['/', '#']));
        rest.unwrap_or(&self.benchmark)
    }
}

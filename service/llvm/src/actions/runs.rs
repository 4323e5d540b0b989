//! Runs of `opt`: as a pipeline with options, which a worker can carry out too, or as plain arguments.

use serde::{Deserialize, Serialize};

use super::pipeline::Pipeline;

/// With these, `opt` reads and writes a module in the form that the worker keeps it in.
pub(crate) const CANONICAL_OPT_ARGS: [&str; 2] = ["-discard-value-names", "-preserve-bc-uselistorder=false"];
/// Passing through `opt` puts a module's use lists in the order that an episode starts from.
pub(crate) const LOADING_ARGS: [&str; 1] = ["-passes=verify"];
/// Between the two runs of a limited or guarded action, functions have attributes that may not go together.
pub(crate) const UNVERIFIED: [&str; 2] = ["-disable-verify", "-disable-auto-upgrade-debug-info"];

/// `opt` can give a function such an attribute as `frame-pointer` only from a list, which this has it read.
pub(crate) const LIST_ON_INPUT: &str = "-forceattrs-csv-path=-";
/// Before the path of an indexed profile.
pub(crate) const PROFILE_FILE: &str = "-pgo-test-profile-file=";
/// In a recipe, a run's last word may be this, and then the lines of its standard input with spaces between them.
const INPUT_MARK: &str = "<<<";

/// One run of `opt`, but for the module that it reads and writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OptRun {
    pub args: Vec<String>,
    /// The lines of its standard input, which hold no space.
    pub input: Option<Vec<String>>,
    /// The profile that it reads, in LLVM's text format. No recipe can hold one.
    pub profile: Option<String>,
}

impl OptRun {
    pub fn new(args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { args: args.into_iter().map(Into::into).collect(), input: None, profile: None }
    }

    /// Reads the words that a recipe has for a run.
    pub fn from_words(words: &[String]) -> Self {
        let input = words.last().and_then(|last| last.strip_prefix(INPUT_MARK));
        let args = words[..words.len() - usize::from(input.is_some())].to_vec();
        Self { input: input.map(|lines| lines.split(' ').map(String::from).collect()), ..Self::new(args) }
    }

    /// The words that a recipe has for it.
    pub fn to_words(&self) -> Vec<String> {
        let input = self.input.iter().map(|lines| format!("{INPUT_MARK}{}", lines.join(" ")));
        self.args.iter().cloned().chain(input).collect()
    }

    pub fn stdin(&self) -> Option<String> {
        self.input.as_ref().map(|lines| lines.join("\n"))
    }
}

/// A pipeline, and LLVM's own options to run it under.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Passes {
    pub pipeline: Pipeline,
    pub options: Vec<String>,
    /// The lines that [`LIST_ON_INPUT`] reads.
    pub list: Option<Vec<String>>,
}

impl Passes {
    pub fn new(pipeline: &str, options: Vec<String>) -> Self {
        Self { pipeline: Pipeline::parse(pipeline), options, list: None }
    }

    /// From the table of built-in actions: a pipeline, then any options.
    pub fn built_in(definition: &str) -> Self {
        let mut words = definition.split(' ');
        Self::new(words.next().unwrap_or_default(), words.map(String::from).collect())
    }

    /// Gives `forceattrs` a list of these lines.
    pub fn with_list(mut self, lines: Vec<String>) -> Self {
        self.options.push(LIST_ON_INPUT.into());
        Self { list: Some(lines), ..self }
    }

    /// Whether it is nothing until the guard has listed its functions.
    pub fn sets_frame_pointers(&self) -> bool {
        self.options == [LIST_ON_INPUT] && self.list.is_none()
    }

    pub fn opt_run(&self) -> OptRun {
        let args = [format!("-passes={}", self.pipeline)].into_iter().chain(self.options.iter().cloned());
        OptRun { input: self.list.clone(), ..OptRun::new(args) }
    }

    /// The runs with which stock `opt` does the same as `all` of these, one after another.
    pub fn opt_runs(all: &[Self]) -> Vec<OptRun> {
        let mut runs: Vec<_> = all.iter().map(Self::opt_run).collect();
        if runs.len() > 1 {
            runs.iter_mut().for_each(|run| run.args.extend(UNVERIFIED.map(String::from)));
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_a_recipe_are_read_and_written_back_as_they_were() {
        for (words, args, stdin) in [
            (&["-a", "<<<f,x=1 g,x=2"][..], 1, Some("f,x=1\ng,x=2")),
            (&["-a", "<<<"], 1, Some("")),
            (&["<<<f", "-a"], 2, None),
            (&[], 0, None),
        ] {
            let run = OptRun::from_words(&OptRun::new(words.iter().copied()).args);
            assert_eq!((run.args.len(), run.stdin().as_deref()), (args, stdin), "{words:?}");
            assert_eq!(run.to_words(), words);
        }
    }

    #[test]
    fn several_runs_go_unverified_and_the_list_stays_last() {
        let listed =
            Passes::built_in("forceattrs,mergefunc -x").with_list(vec!["f,a=1".into(), "g,a=2".into()]);
        let first = |all: &[Passes]| Passes::opt_runs(all)[0].to_words().join("|");
        let start = "-passes=forceattrs,mergefunc|-x|-forceattrs-csv-path=-";
        let all = [listed, Passes::built_in("forceattrs")];
        assert_eq!(first(&all[..1]), format!("{start}|<<<f,a=1 g,a=2"));
        assert_eq!(
            first(&all),
            format!("{start}|-disable-verify|-disable-auto-upgrade-debug-info|<<<f,a=1 g,a=2")
        );
    }
}

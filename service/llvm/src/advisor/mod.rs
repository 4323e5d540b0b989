//! LLVM's interactive advisors, with which a stock compiler asks another process for each decision.
//!
//! One run cannot tell all there is to know of a decision, so an [`Episode`] keeps a run for each [`View`] that is
//! asked for, and gives them all the same answers.

mod channel;
mod episode;
pub(crate) mod eviction;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use optgym_proto::Result;
use optgym_runtime::process::{Command, Scratch};

pub(crate) use self::channel::{Channel, Decision, Header};
pub(crate) use self::episode::Episode;
use crate::actions::OptRun;

/// The feature that holds what the stock inliner would do.
pub(crate) const DEFAULT_FEATURE: &str = "inlining_default";
/// Up to LLVM 20 that is always 0, and the choice is written over this feature instead.
pub(crate) const OVERWRITTEN_FEATURE: &str = "callee_basic_block_count";
pub(crate) const INCLUDE_DEFAULT: &str = "-inliner-interactive-include-default";

/// LLVM's features do not tell an exported function, which stays whatever is inlined, from a C++ template, which goes
/// with its last call. This feature of the whole module tells which is the likelier.
pub(crate) const LINKONCE_SHARE: &str = "linkonce_share";

/// The percentage, rounded up, of the functions in a printed module of which other objects may hold a copy.
pub(crate) fn linkonce_share(module: &str) -> usize {
    let defined = || module.lines().filter_map(|line| line.strip_prefix("define "));
    (100 * defined().filter(|rest| rest.starts_with("linkonce")).count()).div_ceil(defined().count().max(1))
}

/// What a compiler asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advisor {
    /// Whether to inline a call.
    Inlining,
    /// Which register to take from the live ranges that hold it.
    Eviction,
}

impl Advisor {
    /// LLVM's option that turns it on.
    fn switch(self) -> &'static str {
        match self {
            Self::Inlining => "-enable-ml-inliner=release",
            Self::Eviction => "-regalloc-enable-advisor=release",
        }
    }

    /// LLVM's options with which it writes to `BASE.out`, and reads from `BASE.in`.
    pub fn options(self, base: &str) -> [String; 2] {
        let owner = if self == Self::Inlining { "inliner" } else { "regalloc-evict" };
        [self.switch().into(), format!("-{owner}-interactive-channel-base={base}")]
    }

    /// How a recipe holds an episode: as a run with the advisor's switch, whose input is the answers.
    pub fn to_run(self, args: &[&str], answers: &[u8]) -> OptRun {
        let input = Some(answers.iter().map(u8::to_string).collect());
        OptRun { input, ..OptRun::new(args.iter().copied().chain([self.switch()])) }
    }

    /// The other arguments and the answers of such a run. `None` for any other.
    pub fn read_run(self, run: &OptRun) -> Option<(Vec<String>, Vec<u8>)> {
        let args = run.args.strip_suffix(&[self.switch().to_owned()])?;
        let answers = run.input.iter().flatten().filter(|word| !word.is_empty());
        Some((args.to_vec(), answers.map(|word| word.parse().ok()).collect::<Option<_>>()?))
    }
}

/// What a run is started to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// The caller and the callee. Only the stock inliner's refusal names them before the decision, so in this run
    /// every function has an attribute that makes it too costly. Its features and its default mean nothing.
    Names,
    Features,
    /// The stock inliner's choice.
    Default,
}

/// Whether [`OVERWRITTEN_FEATURE`] holds the default, in a run that includes that.
pub(crate) fn misplaces_default(major: u32) -> bool {
    major <= 20
}

/// How a program takes LLVM's options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    /// `opt` or `llc`.
    Llvm,
    Clang,
}

impl Tool {
    pub fn spell(self, options: impl IntoIterator<Item = String>) -> Vec<String> {
        let prefix = (self == Self::Clang).then(|| "-mllvm".to_owned());
        options.into_iter().flat_map(|option| prefix.clone().into_iter().chain([option])).collect()
    }
}

/// A compilation that can be started any number of times, and asks the same each time that it is answered the same.
pub(crate) struct Job {
    pub advisor: Advisor,
    tool: Tool,
    major: u32,
    /// With its input, and no output.
    command: Command,
    /// For the view of names, the functions that the module defines.
    functions: Vec<String>,
    scratch: Scratch,
    base: String,
    started: AtomicUsize,
}

impl Job {
    /// `command` must be able to write in `scratch`, and must not read its standard input.
    pub fn new(advisor: Advisor, tool: Tool, major: u32, command: Command, scratch: Scratch) -> Result<Self> {
        let (base, functions, started) = (Channel::link(&scratch)?, Vec::new(), AtomicUsize::new(0));
        Ok(Self { advisor, tool, major, command, functions, scratch, base, started })
    }

    pub fn with_functions(self, functions: impl IntoIterator<Item = String>) -> Self {
        Self { functions: functions.into_iter().collect(), ..self }
    }

    /// The view whose run tells what `view` does.
    fn serving(&self, view: View) -> View {
        match (self.advisor, view) {
            (Advisor::Eviction, _) => View::Features,
            (_, View::Default) if !misplaces_default(self.major) => View::Features,
            _ => view,
        }
    }

    /// A new run, and the file that it will write.
    fn start(&self, view: View) -> Result<(Channel, PathBuf)> {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let (mut options, mut flags) = (self.advisor.options(&self.base).to_vec(), Vec::new());
        if self.advisor == Advisor::Inlining && (view == View::Names || view == self.serving(View::Default)) {
            options.push(INCLUDE_DEFAULT.into());
        }
        if view == View::Names {
            let lines = self.functions.iter().map(|name| format!("{name},function-inline-cost=1000000\n"));
            let list = self.scratch.write(format!("costs-{number}"), lines.collect::<String>())?;
            options.push(format!("-forceattrs-csv-path={}", list.display()));
            flags.push(match self.tool {
                Tool::Llvm => "-pass-remarks-missed=^inline$",
                Tool::Clang => "-Rpass-missed=^inline$",
            });
        }
        let output = self.scratch.path().join(format!("product-{number}"));
        let command = self.command.clone().args(self.tool.spell(options)).args(flags).arg("-o").arg(&output);
        Ok((Channel::open(command)?, output))
    }

    /// What its runs say of their features.
    pub fn header(&self) -> Result<Header> {
        let (mut channel, _) = self.start(View::Features)?;
        while channel.next()?.is_some() {
            channel.answer(0)?;
        }
        let header = channel.header().cloned();
        channel.finish().and(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_gives_back_the_answers_that_it_was_given() {
        for answers in [&[][..], &[32, 0, 7]] {
            let run = OptRun::from_words(&Advisor::Eviction.to_run(&["-a"], answers).to_words());
            assert_eq!(Advisor::Eviction.read_run(&run), Some((vec!["-a".into()], answers.to_vec())));
            assert_eq!(Advisor::Inlining.read_run(&run), None);
        }
    }
}

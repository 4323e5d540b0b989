//! Arguments that several commands take.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use optgym::wrappers::ActionSubset;
use optgym::{Benchmark, Env, EnvBuilder, Error, LoadOptions, Profile, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Environment")]
pub struct EnvArgs {
    /// The environment, or a compiler in Python as FILE.py[:CLASS] [default: llvm-v0]
    #[arg(long, value_name = "ENV")]
    env: Option<String>,

    /// Use the server at HOST:PORT, tls:HOST:PORT or unix:PATH, with OPTGYM_TOKEN and OPTGYM_TLS_CA
    #[arg(long)]
    pub address: Option<String>,

    /// Set one of the environment's options; `optgym envs` lists them
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    pub options: Vec<(String, String)>,

    /// Send a session parameter at the start of each episode
    #[arg(long = "parameter", value_name = "KEY=VALUE", value_parser = key_value)]
    parameters: Vec<(String, String)>,

    /// The action space, if not the environment's default
    #[arg(long, value_name = "NAME")]
    action_space: Option<String>,
}

impl EnvArgs {
    pub fn builder(&self) -> Result<EnvBuilder> {
        self.builder_or(optgym_service::envs::DEFAULT)
    }

    /// `default` is the environment to make if the user names none.
    pub fn builder_or(&self, default: &str) -> Result<EnvBuilder> {
        let mut builder = match &self.address {
            Some(address) => optgym::connect(address),
            None => optgym::make(self.env.as_deref().unwrap_or(default)),
        };
        if let (Some(address), Some(wanted)) = (&self.address, &self.env) {
            let served = builder.clone().build()?.description().roles.env.clone();
            if !served.is_empty() && served != *wanted {
                return Err(Error::invalid(format!("{address} serves {served}, not {wanted}")));
            }
        }
        builder = self.options.iter().fold(builder, |builder, (key, value)| builder.option(key, value));
        builder = self.parameters.iter().fold(builder, |builder, (key, value)| builder.parameter(key, value));
        Ok(self.action_space.iter().fold(builder, EnvBuilder::action_space))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Environment")]
pub struct SubsetArgs {
    /// Allow only these actions: --only-actions sroa,gvn,simplifycfg
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, value_parser = names)]
    only_actions: Vec<Words>,

    /// Allow all actions but these
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, value_parser = names)]
    without_actions: Vec<Words>,
}

impl SubsetArgs {
    /// Whether the user has named each action that may be taken.
    pub fn names_each(&self) -> bool {
        !self.only_actions.is_empty()
    }

    /// A benchmark can bring actions of its own, so a name that is not known is looked up on the `first`.
    pub fn wrap(
        &self,
        env: impl Env + 'static,
        first: impl FnOnce() -> Result<Benchmark>,
    ) -> Result<Box<dyn Env>> {
        let mut env: Box<dyn Env> = Box::new(env);
        let mut named = self.only_actions.iter().chain(&self.without_actions).flat_map(|names| &names.0);
        if named.any(|name| env.action_space().action(name).is_err()) {
            env.start(Some(first()?))?;
        }
        if !self.only_actions.is_empty() {
            env = Box::new(ActionSubset::only(env, joined(&self.only_actions))?);
        }
        if !self.without_actions.is_empty() {
            env = Box::new(ActionSubset::without(env, joined(&self.without_actions))?);
        }
        Ok(env)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Benchmark")]
pub struct LoadArgs {
    /// In place of BENCHMARK, the program that a compiler command builds: --command "cc -Iinc a.c b.c -lm"
    #[arg(long = "command", id = COMMAND_LINE, value_name = "LINE")]
    command_line: Option<String>,

    /// Compiler flags, split as a shell would: --flags "-DN=3 -Iinclude"
    #[arg(long, allow_hyphen_values = true, value_parser = words)]
    flags: Vec<Words>,

    /// Another source file of the same program; repeat it for more
    #[arg(long = "source", value_name = "FILE")]
    sources: Vec<String>,

    /// Tune only this source, and link the others in as they are; repeat it for more
    #[arg(long, value_name = "FILE")]
    tune: Vec<String>,

    /// Libraries and flags for the link: --link-flags "-Llib -lfoo -lm"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = words)]
    link_flags: Vec<Words>,

    /// Leave these flags out of a command, manifest or compile_commands.json; a * ends a prefix
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = words)]
    drop_flags: Vec<Words>,

    /// Compile for another machine, such as thumbv7m-none-eabi
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,

    /// Prepare source code to be made small or fast [default: size, but speed for a search on run time]
    #[arg(long, value_parser = PossibleValuesParser::new(["size", "speed"])
        .map(|name| if name == "speed" { Profile::Speed } else { Profile::Size }))]
    profile: Option<Profile>,

    /// The program's arguments, split as a shell would; files that they name go with it
    #[arg(long = "args", value_name = "ARGS", allow_hyphen_values = true, value_parser = words)]
    run_args: Vec<Words>,

    /// The program's standard input
    #[arg(long, value_name = "FILE")]
    stdin: Option<String>,

    /// A file or folder that the program reads; repeat it for more
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<String>,

    /// A file that the program writes, which validation compares; repeat it for more
    #[arg(long = "writes", value_name = "FILE")]
    writes: Vec<String>,
}

/// The id of `--command`, for the positional argument that it stands in for.
pub const COMMAND_LINE: &str = "command_line";

impl LoadArgs {
    pub fn options(&self) -> LoadOptions {
        let mut options = LoadOptions::default();
        options.flags = joined(&self.flags);
        options.sources = self.sources.clone();
        options.tune = self.tune.clone();
        options.link_flags = joined(&self.link_flags);
        options.drop_flags = joined(&self.drop_flags);
        options.target = self.target.clone();
        options.profile = self.profile;
        options.run.args = joined(&self.run_args);
        options.run.stdin = self.stdin.clone();
        options.run.inputs = self.inputs.clone();
        options.run.outputs = self.writes.clone();
        options
    }

    /// Makes speed the profile, unless the user has chosen one.
    pub fn prefer_speed(&mut self) {
        self.profile.get_or_insert(Profile::Speed);
    }

    pub fn command_name(&self) -> Option<PathBuf> {
        self.command_line.as_ref().map(|line| format!("command:{line}").into())
    }

    /// Loads the first benchmark of the sets `names`.
    pub fn first_of(&self, names: &[PathBuf]) -> Result<Benchmark> {
        let members = Benchmark::expand(names.first().cloned().unwrap_or_default(), &self.options())?;
        self.load(Path::new(&members[0]))
    }

    /// Loads the benchmark called `name`, or else that of `--command`.
    pub fn load<'a>(&self, name: impl Into<Option<&'a Path>>) -> Result<Benchmark> {
        let name = name.into().map(Path::to_owned).or_else(|| self.command_name());
        Benchmark::load_with(name.unwrap_or_default(), &self.options())
    }
}

#[derive(Clone)]
pub struct Words(pub Vec<String>);

pub fn words(text: &str) -> Result<Words, String> {
    shlex::split(text).map(Words).ok_or_else(|| "a quote is not closed".into())
}

fn joined(lists: &[Words]) -> Vec<String> {
    lists.iter().flat_map(|words| words.0.clone()).collect()
}

/// Splits at commas, but not at those inside a name such as `function(a,b)`.
fn names(text: &str) -> Result<Words, String> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from("(<[".contains(c)) - i32::from(")>]".contains(c));
        c == ',' && depth == 0
    };
    let names: Vec<_> =
        text.split(is_separator).map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect();
    if names.is_empty() { Err("expected names with commas between them".into()) } else { Ok(Words(names)) }
}

pub fn key_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or_else(|| "expected a time such as 20s or 5m".into())
}

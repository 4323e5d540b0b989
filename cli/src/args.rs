//! Arguments that several commands take.

use std::path::Path;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use optgym::{Benchmark, EnvBuilder, Error, LoadOptions, Profile, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Environment")]
pub struct EnvArgs {
    /// The environment [default: llvm-v0]
    #[arg(long, value_name = "ENV")]
    env: Option<String>,

    /// Use the server at HOST:PORT or unix:PATH
    #[arg(long)]
    address: Option<String>,

    /// Set one of the environment's options; `optgym envs` lists them
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// Send a session parameter at the start of each episode
    #[arg(long = "parameter", value_name = "KEY=VALUE", value_parser = key_value)]
    parameters: Vec<(String, String)>,

    /// The action space, if not the environment's default
    #[arg(long, value_name = "NAME")]
    action_space: Option<String>,
}

impl EnvArgs {
    pub fn builder(&self) -> Result<EnvBuilder> {
        let mut builder = match &self.address {
            Some(address) => optgym::connect(address),
            None => optgym::make(self.env.as_deref().unwrap_or(optgym_service::envs::DEFAULT)),
        };
        if let (Some(address), Some(wanted)) = (&self.address, &self.env) {
            let served = optgym::Env::description(&builder.clone().build()?).roles.env.clone();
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
#[command(next_help_heading = "Benchmark")]
pub struct LoadArgs {
    /// Compiler flags, split as a shell would: --flags "-DN=3 -Iinclude"
    #[arg(long, allow_hyphen_values = true, value_parser = words)]
    flags: Vec<Words>,

    /// Prepare source code to be made small (the default) or fast
    #[arg(long, value_parser = PossibleValuesParser::new(["size", "speed"])
        .map(|name| if name == "speed" { Profile::Speed } else { Profile::Size }))]
    profile: Option<Profile>,
}

impl LoadArgs {
    pub fn load(&self, name: &Path) -> Result<Benchmark> {
        let mut options = LoadOptions::default();
        options.flags = self.flags.iter().flat_map(|words| words.0.clone()).collect();
        options.profile = self.profile;
        Benchmark::load_with(name, &options)
    }
}

#[derive(Clone)]
pub struct Words(pub Vec<String>);

pub fn words(text: &str) -> Result<Words, String> {
    shlex::split(text).map(Words).ok_or_else(|| "a quote is not closed".into())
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

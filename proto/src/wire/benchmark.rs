//! [`Program`] to and from `Benchmark`.

use super::compiler_gym::file::Data;
use super::compiler_gym::{self as pb};
use super::{malformed, read_all};
use crate::{Command, DynamicConfig, Error, Program, Result};

impl From<&Program> for pb::Benchmark {
    fn from(program: &Program) -> Self {
        let on_disk = || program.file_uri().map(|uri| Data::Uri(uri.to_owned()));
        let data = program.contents().cloned().map(Data::Contents).or_else(on_disk);
        Self {
            uri: program.uri().to_owned(),
            program: data.map(|data| pb::File { data: Some(data) }),
            dynamic_config: program.dynamic_config().map(Into::into),
        }
    }
}

impl TryFrom<pb::Benchmark> for Program {
    type Error = Error;

    fn try_from(message: pb::Benchmark) -> Result<Self> {
        let named = Program::named(message.uri);
        let program = match message.program.and_then(|file| file.data) {
            Some(Data::Contents(contents)) => named.with_contents(contents),
            Some(Data::Uri(uri)) => named.with_file_uri(uri),
            None => named,
        };
        Ok(match message.dynamic_config {
            Some(config) => program.with_dynamic_config(config.try_into()?),
            None => program,
        })
    }
}

impl From<&DynamicConfig> for pb::BenchmarkDynamicConfig {
    fn from(config: &DynamicConfig) -> Self {
        Self {
            build_cmd: config.build.as_ref().map(Into::into),
            run_cmd: config.run.as_ref().map(Into::into),
            pre_run_cmd: config.pre_run.iter().map(Into::into).collect(),
            post_run_cmd: config.post_run.iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<pb::BenchmarkDynamicConfig> for DynamicConfig {
    type Error = Error;

    fn try_from(message: pb::BenchmarkDynamicConfig) -> Result<Self> {
        Ok(Self {
            build: message.build_cmd.map(Command::try_from).transpose()?,
            run: message.run_cmd.map(Command::try_from).transpose()?,
            pre_run: read_all(message.pre_run_cmd)?,
            post_run: read_all(message.post_run_cmd)?,
        })
    }
}

impl From<&Command> for pb::Command {
    fn from(command: &Command) -> Self {
        Self {
            argument: command.arguments.clone(),
            env: command.env.clone(),
            timeout_seconds: command.timeout_seconds.try_into().unwrap_or(i32::MAX),
            infile: command.inputs.clone(),
            outfile: command.outputs.clone(),
        }
    }
}

impl TryFrom<pb::Command> for Command {
    type Error = Error;

    fn try_from(message: pb::Command) -> Result<Self> {
        let seconds = message.timeout_seconds;
        let negative = |_| malformed(format!("a command has a time limit of {seconds} s"));
        Ok(Self {
            arguments: message.argument,
            env: message.env,
            timeout_seconds: seconds.try_into().map_err(negative)?,
            inputs: message.infile,
            outputs: message.outfile,
        })
    }
}

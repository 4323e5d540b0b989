//! Running an episode, and telling whether it fails as the original did.

use optgym_proto::{Error, ErrorKind, Exit, Result, Subject, Value, Verdict};
use optgym_service::process::{Command, Scratch, shell_line};
use optgym_service::reduction::{ReproducerRequest, reducers};

use super::{Episode, Reduced, Reduction, Symptom};
use crate::{Benchmark, CompilerEnv, Env};

/// What two failures share if they are the same one.
#[derive(Clone, Debug, PartialEq)]
struct Signature {
    symptom: Symptom,
    subject: Option<Subject>,
    exit: Option<Exit>,
    gist: String,
}

pub(super) struct Seen {
    signature: Signature,
    pub detail: String,
    /// How many of the actions it took, counting one that failed.
    pub taken: usize,
}

/// The user's own test.
struct Test {
    words: Vec<String>,
    extension: String,
    observation: String,
}

pub(super) struct Probe {
    pub env: CompilerEnv,
    test: Option<Test>,
    observations: Vec<String>,
    wanted: Option<Signature>,
}

/// The start of a message, up to the first number, name or quotation, which change as a program shrinks.
pub(super) fn gist(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    line.split(|c: char| c.is_ascii_digit() || "%@\"'`(".contains(c)).next().unwrap_or_default().to_owned()
}

/// Whether the benchmark or the actions are to blame for an error, and not the machine.
pub(super) fn is_about_the_episode(error: &Error) -> bool {
    use ErrorKind::*;
    let kinds =
        [Crashed, CommandFailed, Timeout, LimitExceeded, InvalidArgument, InvalidBenchmark, Unsupported];
    kinds.contains(&error.kind())
}

/// An observation that holds a file, as its bytes.
pub(super) fn file_of(env: &mut dyn Env, observation: &str) -> Result<Vec<u8>> {
    match env.observe(observation)? {
        Value::String(text) => Ok(text.into_bytes()),
        other => other.try_into(),
    }
}

impl Test {
    fn new(env: &CompilerEnv, reduction: &Reduction) -> Result<Self> {
        let (outputs, reducers) = (&env.description().roles.outputs, reducers(&env.description().roles.env));
        let is_reducible =
            |key: &&String| reducers.iter().any(|tool| tool.extensions.contains(&key.as_str()));
        let usual = outputs.keys().find(is_reducible).or(outputs.keys().next());
        let extension =
            reduction.test_input.as_ref().or(usual).map_or("", |text| text.trim_start_matches('.'));
        let Some(observation) = outputs.get(extension).or(outputs.get("")) else {
            let known = outputs.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(Error::invalid(format!("a test can be given only these kinds of file: [{known}]")));
        };
        let (words, extension) = (reduction.test.clone(), extension.to_owned());
        Ok(Self { words, extension, observation: observation.clone() })
    }

    fn file_name(&self) -> String {
        format!("tuned.{}", self.extension).trim_end_matches('.').to_owned()
    }

    fn on(&self, file: &str) -> Vec<String> {
        let last = (!self.words.iter().any(|word| word.contains("{}"))).then(|| file.to_owned());
        self.words.iter().map(|word| word.replace("{}", file)).chain(last).collect()
    }

    fn holds(&self, env: &mut dyn Env) -> Result<bool> {
        let scratch = Scratch::new()?;
        let file = scratch.write(self.file_name(), file_of(env, &self.observation)?)?;
        let words = self.on(&file.to_string_lossy());
        Ok(Command::new(&words[0]).args(&words[1..]).memory_limit(None).output()?.exit == Exit::Code(0))
    }
}

impl Probe {
    pub fn new(episode: &Episode, reduction: &Reduction) -> Result<Self> {
        let env = episode.builder().build()?;
        let test = (!reduction.test.is_empty()).then(|| Test::new(&env, reduction)).transpose()?;
        let description = env.description();
        let mut observations = Vec::new();
        for name in episode.observation.iter().chain(description.roles.outputs.values()) {
            // A measurement runs the program, and validation says better what is wrong with that.
            if description.observations[description.observation_index(name)?].deterministic {
                observations.push(name.clone());
            }
        }
        Ok(Self { env, test, observations, wanted: None })
    }

    /// Goes on in an environment with other options.
    pub fn reopen(&mut self, episode: &Episode) -> Result<()> {
        episode.builder().build().map(|env| self.env = env)
    }

    /// Runs the original. If it fails, that becomes the failure to keep, and the episode ends there.
    pub fn establish(&mut self, episode: &mut Episode) -> Result<bool> {
        self.env.start(Some(episode.benchmark.clone()))?;
        let Some(seen) = self.run(&episode.actions)? else { return Ok(false) };
        episode.actions.truncate(seen.taken);
        (episode.symptom, episode.detail) = (Some(seen.signature.symptom), seen.detail);
        self.wanted = Some(seen.signature);
        Ok(true)
    }

    pub fn fails_alike(&mut self, benchmark: &Benchmark, actions: &[String]) -> Result<Option<Seen>> {
        match self.env.start(Some(benchmark.clone())).and_then(|_| self.run(actions)) {
            Ok(seen) => Ok(seen.filter(|seen| self.wanted.as_ref() == Some(&seen.signature))),
            Err(error) if is_about_the_episode(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether the program runs, and is right, after these actions.
    pub fn passes(&mut self, benchmark: &Benchmark, actions: &[String]) -> Result<bool> {
        match self.go_to(benchmark, actions).and_then(|()| self.env.validate()) {
            Err(error) if is_about_the_episode(&error) => Ok(false),
            verdict => Ok(verdict? == Verdict::Passed),
        }
    }

    fn go_to(&mut self, benchmark: &Benchmark, actions: &[String]) -> Result<()> {
        self.env.start(Some(benchmark.clone()))?;
        actions.iter().try_for_each(|name| self.take(name))
    }

    /// A name belongs to the action space that it is taken in, and that can change.
    fn take(&mut self, name: &str) -> Result<()> {
        let action = self.env.action_space().action(name)?;
        self.env.step(action).map(drop)
    }

    fn run(&mut self, actions: &[String]) -> Result<Option<Seen>> {
        for (at, name) in actions.iter().enumerate() {
            if let Err(error) = self.take(name) {
                return if self.test.is_some() { Err(error) } else { seen(error, at + 1) };
            }
        }
        let taken = actions.len();
        let found = |symptom, detail: String| {
            let signature = Signature { symptom, subject: None, exit: None, gist: gist(&detail) };
            Seen { signature, detail, taken }
        };
        if let Some(test) = &self.test {
            let detail = format!("{} succeeds", shell_line(test.on(&test.file_name())));
            return Ok(test.holds(&mut self.env)?.then(|| found(Symptom::Interesting, detail)));
        }
        let observations = match self.wanted.as_ref().map(|wanted| &wanted.subject) {
            Some(Some(Subject::Observation(name))) => std::slice::from_ref(name),
            Some(Some(_)) => return Ok(None),
            Some(None) => &[],
            None => &self.observations[..],
        };
        for name in observations {
            match self.env.observe(name) {
                Err(error) if error.kind() != ErrorKind::Unsupported => return seen(error, taken),
                _ => {}
            }
        }
        if self.wanted.as_ref().is_some_and(|wanted| wanted.subject.is_some()) {
            return Ok(None);
        }
        match self.env.validate() {
            Ok(Verdict::Failed(why)) => Ok(Some(found(Symptom::WrongOutput, why))),
            Ok(_) => Ok(None),
            Err(error) => seen(error, taken),
        }
    }

    /// Adds the commands that show the failure with stock tools.
    pub fn write_script(&mut self, Reduced { episode, script, notes, .. }: &mut Reduced) -> Result<()> {
        let (mut request, mut actions) = (ReproducerRequest::default(), episode.actions.clone());
        request.compare = episode.symptom == Some(Symptom::WrongOutput);
        if let Some(Signature { subject: Some(Subject::Action(_)), .. }) = self.wanted {
            request.failing_action = actions.pop();
        }
        self.go_to(&episode.benchmark, &actions)?;
        let test = self.test.as_ref().map(|test| test.on(&test.file_name()));
        let failure = match self.env.reproducer_script(&request) {
            Ok(Some(commands)) => {
                *script = Some(commands + &test.map_or(String::new(), |words| test_line(&words)));
                return Ok(());
            }
            Ok(None) => None,
            Err(error) if is_about_the_episode(&error) => Some(error),
            Err(error) => return Err(error),
        };
        // These commands reach only a state that the session can be in.
        let name = self.env.description().roles.reproduction.clone();
        let Some(name) = name.filter(|_| request.failing_action.is_none()) else {
            let none = || Error::unsupported("this environment gives no commands for such a failure");
            return Err(failure.unwrap_or_else(none));
        };
        notes.extend(failure.map(|error| format!("the environment could not write a reproducer: {error}")));
        if request.compare || test.is_some() {
            notes.push("the script builds the program, and does not check it".into());
        }
        *script = Some(self.env.observe_as::<String>(&name)?.trim_end().to_owned() + "\n");
        Ok(())
    }
}

/// The test ran in the user's folder, and the script runs in another.
fn test_line(words: &[String]) -> String {
    let anchored = words.iter().map(|word| match std::path::absolute(word) {
        Ok(path) if path.is_file() && !word.starts_with("tuned") => path.to_string_lossy().into_owned(),
        _ => word.clone(),
    });
    shell_line(anchored) + "\n"
}

/// The failure that an error stands for. One that is no fault of the compiler's stays an error.
fn seen(error: Error, taken: usize) -> Result<Option<Seen>> {
    let symptom = match error.kind() {
        ErrorKind::Timeout => Symptom::Timeout,
        ErrorKind::Crashed | ErrorKind::CommandFailed | ErrorKind::LimitExceeded => Symptom::Crash,
        _ => return Err(error),
    };
    let said = error.process().map(|process| process.stderr.as_str()).filter(|said| !said.is_empty());
    let signature = Signature {
        symptom,
        subject: error.subject().cloned(),
        exit: error.process().map(|process| process.exit),
        gist: if symptom == Symptom::Crash { gist(said.unwrap_or(error.message())) } else { String::new() },
    };
    Ok(Some(Seen { signature, detail: error.to_string(), taken }))
}

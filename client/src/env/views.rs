//! Views: what the client works out from observations, for a reader with little room. They are one function's share
//! of an observation, and what the last step has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use optgym_proto::{Description, Error, Result, Rewrite, Space, Value};
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp, DiffTag};

use super::{CompilerEnv, sections};

const DIFF: &str = "Diff";
/// Each view of changes, with the observation that has a figure for each function.
const CHANGES: [(&str, &str); 2] =
    [("SizeChanges", "FunctionTextSizes"), ("InstructionChanges", "FunctionInstructionCounts")];
const SOURCE: &str = "Source";
/// After this, a diff is still right, but shows more lines than it need.
const DIFF_TIME: Duration = Duration::from_secs(3);

/// The observation that has the program as text.
fn listing(description: &Description) -> Option<&String> {
    let is_text = |name: &&String| {
        description.observations.iter().any(|it| it.name == **name && it.space == Space::TEXT)
    };
    let outputs = &description.roles.outputs;
    outputs.get("ll").into_iter().chain(outputs.values()).find(is_text)
}

/// The views of the last step that an environment has.
pub(crate) fn names(description: &Description) -> Vec<&'static str> {
    let changes = CHANGES.iter().filter(|(_, figures)| description.observation_index(figures).is_ok());
    listing(description).map(|_| DIFF).into_iter().chain(changes.map(|(name, _)| *name)).collect()
}

/// The observation or the view called `name`, which may end in `@` and a function. `before` gives the environment as
/// it was before the last step.
pub(crate) fn observe(
    env: &mut CompilerEnv,
    name: &str,
    before: impl FnOnce(&mut CompilerEnv) -> Result<CompilerEnv>,
) -> Result<Value> {
    let description = env.setup.description.clone();
    let is_observation = |name| description.observation_index(name).is_ok();
    let (name, function) =
        name.split_once('@').map_or((name, None), |(name, function)| (name, Some(function)));
    if is_observation(name) {
        return match function {
            None => env.observe_one(name),
            Some(function) if name == SOURCE => {
                env.send(Rewrite::SOURCE_PARAMETER, function).map(Value::from)
            }
            Some(function) => share_of(env.observe_one(name)?, function).map_err(|error| error.context(name)),
        };
    }
    env.check_observation(name)?;
    let both = |name: &str| Ok::<_, Error>([before(env)?.observe_one(name)?, env.observe_one(name)?]);
    if let Some((_, figures)) = CHANGES.iter().find(|(view, _)| *view == name) {
        return changes(both(figures)?, function);
    }
    let [old, new] = both(listing(&description).map_or("", String::as_str))?.map(String::try_from);
    diff(&old?, &new?, function).map(Value::from)
}

fn share_of(whole: Value, function: &str) -> Result<Value> {
    if let Value::String(text) = &whole {
        let (names, texts): (Vec<_>, Vec<_>) = sections::split(text).0.into_iter().unzip();
        return Ok(texts[sections::position(function, &names)?].into());
    }
    let serde_json::Value::Object(entries) = whole.to_json() else {
        return Err(Error::invalid("it does not come apart by function"));
    };
    let names: Vec<_> = entries.keys().map(String::as_str).collect();
    let name = names[sections::position(function, &names)?];
    Ok(json(serde_json::json!({ name: entries[name] })))
}

fn json(value: serde_json::Value) -> Value {
    optgym_proto::Opaque::new("json://", value.to_string()).into()
}

/// Of all the names, those that a view is to show.
fn chosen<'a>(mut names: Vec<&'a str>, function: Option<&str>) -> Result<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(*name));
    function.map_or(Ok(names.clone()), |function| Ok(vec![names[sections::position(function, &names)?]]))
}

/// For each function whose figure has changed, that before and after. One that is not there has 0.
fn changes(figures: [Value; 2], function: Option<&str>) -> Result<Value> {
    let [old, new] = figures
        .map(|value| serde_json::from_value::<BTreeMap<String, i64>>(value.to_json()).unwrap_or_default());
    let names = chosen(old.keys().chain(new.keys()).map(String::as_str).collect(), function)?;
    let pairs =
        names.into_iter().map(|name| (name, [&old, &new].map(|all| all.get(name).copied().unwrap_or(0))));
    let changed: BTreeMap<_, _> = pairs.filter(|(_, [old, new])| old != new || function.is_some()).collect();
    Ok(json(serde_json::json!(changed)))
}

/// A unified diff of each function that has changed, after a line with its name.
fn diff(old: &str, new: &str, function: Option<&str>) -> Result<String> {
    // In assembly, a number after `#` is a value.
    let marks: &[&str] =
        if old.starts_with("; ModuleID") { &["%", "!", "#"] } else { &["%", ".L", ".LFB", ".LFE"] };
    let ((old, old_rest), (new, new_rest)) = (sections::split(old), sections::split(new));
    let names = chosen(new.iter().chain(&old).map(|(name, _)| *name).collect(), function)?;
    let (old, new) = (HashMap::<_, _>::from_iter(old), HashMap::<_, _>::from_iter(new));
    let deadline = Instant::now() + DIFF_TIME;
    let pairs =
        names.into_iter().map(|name| (name, [&old, &new].map(|all| all.get(name).copied().unwrap_or(""))));
    let rest = function.is_none().then_some(("outside functions", [&*old_rest, &*new_rest]));
    let shown = |(name, [old, new]): (&str, [&str; 2])| {
        let hunks = if new.is_empty() { "removed\n".into() } else { hunks([old, new], marks, deadline) };
        (!hunks.is_empty()).then(|| format!("<{name}>:\n{hunks}"))
    };
    Ok(pairs.chain(rest).filter(|(_, [old, new])| old != new).filter_map(shown).collect())
}

fn hunks(texts: [&str; 2], marks: &[&str], deadline: Instant) -> String {
    let [old, new] = texts.map(|text| text.lines().collect::<Vec<_>>());
    let [old_keys, new_keys] =
        [&old, &new].map(|lines| Vec::from_iter(lines.iter().map(|it| unnumbered(it, marks))));
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_keys, &new_keys, Some(deadline));
    let mut text = String::new();
    for group in similar::group_diff_ops(operations, 1) {
        text += &format!("{}\n", UnifiedHunkHeader::new(&group));
        for (tag, before, after) in group.iter().map(DiffOp::as_tag_tuple) {
            let sides = if tag == DiffTag::Equal {
                [(" ", &new[after]), ("", &[])]
            } else {
                [("-", &old[before]), ("+", &new[after])]
            };
            text.extend(
                sides.iter().flat_map(|(sign, lines)| lines.iter().flat_map(|line| [sign, *line, "\n"])),
            );
        }
    }
    text
}

/// The line without the numbers that follow `marks`, or that label a block. One new value changes all later ones.
fn unnumbered(line: &str, marks: &[&str]) -> String {
    let mut kept = String::new();
    for character in line.chars() {
        let is_number =
            character.is_ascii_digit() && (kept.is_empty() || marks.iter().any(|it| kept.ends_with(it)));
        // The padding after a label depends on its number too.
        if !(is_number || character == ' ' && kept.ends_with(' ')) {
            kept.push(character);
        }
    }
    kept
}

impl CompilerEnv {
    /// Fails if `name` is neither an observation nor a view.
    #[doc(hidden)]
    pub fn check_observation(&self, name: &str) -> Result<()> {
        let own = self.spaces().observations.iter().map(|space| space.name.as_str());
        let all: Vec<_> = own.chain(names(self.spaces())).collect();
        let name = name.split_once('@').filter(|_| !all.contains(&name)).map_or(name, |(name, _)| name);
        optgym_proto::position_by_name("observation", name, all.iter()).map(drop)
    }

    /// A fork, with the last step taken back.
    pub(super) fn before_last_step(&mut self) -> Result<Self> {
        let (length, mut checkpoint) = (self.episode()?.last_step, self.checkpoint().unwrap_or_default());
        checkpoint.log.truncate(length);
        self.fork_at(checkpoint)
    }

    /// A copy, in another state of the same benchmark.
    pub(crate) fn fork_at(&mut self, checkpoint: super::Checkpoint) -> Result<Self> {
        let (benchmark, mut fork) = (self.benchmark().cloned(), self.fork()?);
        benchmark.map_or(Ok(()), |benchmark| fork.restore(benchmark, checkpoint))?;
        Ok(fork)
    }
}

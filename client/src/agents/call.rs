//! From a call's arguments to its reply.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use optgym_proto::{Error, Result, Rewrite, position_by_name};
use optgym_service::lock;
use serde_json::{Map, Value as Json, json};

use super::session::Session;
use super::{Tool, Toolbox, listing, page};
use crate::search::{Budget, Search};

pub(super) const SEARCH_SECONDS: f64 = 5.0;

/// Arguments that suit their tool's schema.
pub(super) struct Arguments(Map<String, Json>);

impl Arguments {
    /// Models often send null for what they leave out, a number as text, or one action by itself, so those pass.
    pub fn check(tools: &[Tool], tool: &str, given: &Json) -> Result<Self> {
        let tool = &tools[position_by_name("tool", tool, tools.iter().map(|tool| tool.name))?];
        let refuse = |why: String| {
            let shown = |(at, (name, _)): (usize, &(&str, _))| {
                format!("{name}{}", if at < tool.required { "" } else { "?" })
            };
            let names: Vec<_> = tool.parameters.iter().enumerate().map(shown).collect();
            Error::invalid(format!("{why}. The call is {}({})", tool.name, names.join(", ")))
        };
        if !given.is_object() && !given.is_null() {
            return Err(refuse("the arguments must be a JSON object".into()));
        }
        let mut checked = Map::new();
        for (key, value) in given.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let known = tool.parameters.iter().find(|(name, _)| name == key);
            let (_, schema) = known.ok_or_else(|| refuse(format!("there is no argument {key:.40?}")))?;
            let kind = schema["type"].as_str().unwrap_or_default();
            let wanted = match kind {
                "integer" => "a whole number from 0".into(),
                "array" => "a list of strings".into(),
                other => format!("a {other}"),
            };
            let wrong = || refuse(format!("{key} must be {wanted}, not {:.80}", value.to_string()));
            checked.insert(key.clone(), as_kind(kind, value).ok_or_else(wrong)?);
        }
        match tool.parameters[..tool.required].iter().find(|(name, _)| !checked.contains_key(*name)) {
            Some((name, _)) => Err(refuse(format!("{name} is missing"))),
            None => Ok(Self(checked)),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    fn required(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    pub fn count(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.as_u64().map(|count| count as usize)
    }
}

fn as_kind(kind: &str, value: &Json) -> Option<Json> {
    let number =
        || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|it| it.is_finite());
    match (kind, value) {
        ("string", Json::String(_)) => Some(value.clone()),
        ("string", Json::Number(number)) => Some(number.to_string().into()),
        ("number", _) => number().map(Json::from),
        ("integer", _) => number().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| json!(it as u64)),
        ("array", Json::Array(_)) => Some(value.clone()),
        ("array", Json::String(_) | Json::Number(_)) => Some(json!([value])),
        _ => None,
    }
}

impl Toolbox {
    pub(super) fn dispatch(
        &self,
        tool: &str,
        arguments: &Arguments,
        cancelled: &Arc<AtomicBool>,
    ) -> Result<Json> {
        let id = arguments.required("session");
        match tool {
            "start" => return self.start(arguments),
            "close" => {
                let closed = self.take(&mut lock(&self.sessions), id);
                return closed.map(|_| json!({ "closed": id }));
            }
            "list" if id.is_empty() => return listing::list(self, None, arguments),
            _ => {}
        }
        let session = self.session(id)?;
        let session = &mut *lock(&session);
        let reply = match tool {
            "step" => session.step(arguments.0["actions"].as_array().map_or(&[], Vec::as_slice)),
            "undo" => session.undo(arguments.count("count").unwrap_or(1)),
            "fork" => return Ok(joined(session.status()?, json!({ "session": self.add(session.fork()?) }))),
            "observe" => {
                let value = session.observe(arguments.required("name"), arguments.text("function"))?;
                page::of_value(&value, arguments)
            }
            "list" => listing::list(self, Some(session), arguments),
            "rewrite" => session.rewrite(rewrite(arguments)),
            "validate" => session.judge().map(|judgement| judgement.to_json()),
            "search" => session.search(&self.search(arguments, cancelled)?, self.settings.search_time),
            _ => self.save(session, Path::new(arguments.required("path"))),
        };
        Ok(joined(reply?, json!({ "session": id })))
    }

    fn start(&self, arguments: &Arguments) -> Result<Json> {
        let builder = self.builder(arguments.text("env").unwrap_or(&self.settings.env))?;
        let env = arguments
            .text("action_space")
            .into_iter()
            .fold(builder, |it, name| it.action_space(name))
            .build()?;
        let load = |options: &_| self.load(arguments.required("benchmark"), options);
        let mut session = Session::start(env, arguments.text("objective"), load)?;
        let reply = joined(session.status()?, session.introduction()?);
        Ok(joined(reply, json!({ "session": self.add(session) })))
    }

    fn search(&self, arguments: &Arguments, cancelled: &Arc<AtomicBool>) -> Result<Search> {
        let (mut search, most) = (Search::default(), self.settings.search_time.as_secs_f64());
        let seconds = arguments.0.get("seconds").and_then(Json::as_f64).unwrap_or(most.min(SEARCH_SECONDS));
        if !(seconds > 0.0 && seconds <= most) {
            return Err(Error::invalid(format!("seconds must be above 0 and at most {most}")));
        }
        let steps = arguments.count("steps").map(|steps| Budget::Steps(steps as u64));
        search.budget = steps.unwrap_or(Budget::Time(Duration::from_secs_f64(seconds)));
        (search.seed, search.interrupt) = (arguments.count("seed").unwrap_or(0) as u64, cancelled.clone());
        Ok(search)
    }
}

fn rewrite(arguments: &Arguments) -> Rewrite {
    let (text, function) =
        (arguments.required("text").trim_start_matches('\u{feff}'), arguments.required("function"));
    // A model may leave Markdown's fences around its code.
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("```")).collect();
    match lines.iter().any(|line| line.trim_start().starts_with("define ") && line.contains('@')) {
        true => Rewrite::Ir { text: lines.join("\n") },
        false => Rewrite::Source { function: function.into(), text: lines.join("\n") },
    }
}

/// The fields of two objects. Those of the second win.
pub(super) fn joined(mut first: Json, second: Json) -> Json {
    if let (Some(first), Json::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

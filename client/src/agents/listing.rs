//! What there is to choose from, as each environment describes it.

use optgym_proto::{Error, Result, position_by_name};
use optgym_service::{envs, lock};
use serde_json::Value as Json;

use super::call::Arguments;
use super::session::Session;
use super::{Toolbox, page};
use crate::env::views;
use crate::{Dataset, Env};

pub(super) const SUBJECTS: [&str; 7] =
    ["actions", "observations", "objectives", "action_spaces", "history", "envs", "benchmarks"];

pub(super) fn list(toolbox: &Toolbox, session: Option<&mut Session>, arguments: &Arguments) -> Result<Json> {
    let (what, wanted) = (arguments.text("what").unwrap_or_default(), arguments.text("match"));
    position_by_name("thing to list", what, SUBJECTS.iter())?;
    let lines = match (what, wanted, session) {
        ("benchmarks", Some(set), _) => {
            return page::of_text(&(toolbox.expand(set)?.join("\n") + "\n"), arguments);
        }
        ("benchmarks", None, _) => {
            let datasets = Dataset::all().into_iter().map(|it| format!("{}: {}", it.name(), it.summary()));
            let folders =
                toolbox.settings.folders.iter().flatten().map(|it| format!("{}: a folder", it.display()));
            folders.chain(datasets).collect()
        }
        ("envs", ..) => envs::all().iter().map(|env| format!("{}: {}", env.id(), env.summary())).collect(),
        (_, _, Some(session)) => of_session(session, what)?,
        (_, _, None) => {
            return Err(Error::invalid(format!("{what} belong to a session; give one, from start")));
        }
    };
    let wanted = wanted.unwrap_or_default().to_lowercase();
    let lines = lines.into_iter().filter(|line| line.to_lowercase().contains(&wanted));
    page::of_text(&lines.map(|line| line + "\n").collect::<String>(), arguments)
}

fn of_session(session: &mut Session, what: &str) -> Result<Vec<String>> {
    let description = session.env.description();
    Ok(match what {
        "actions" => {
            let lines = session.observe_if_offered("ActionDescriptions")?;
            let line =
                |name: String| lines[&name].as_str().map_or(name.clone(), |line| format!("{name}: {line}"));
            let mut names = session.allowed_actions()?;
            names.extend(
                lines.as_object().filter(|_| names.is_empty()).into_iter().flat_map(|it| it.keys().cloned()),
            );
            names.into_iter().map(line).collect()
        }
        "observations" => {
            let views = views::names(description).into_iter().map(String::from);
            views.chain(description.observations.iter().map(|space| space.name.clone())).collect()
        }
        "objectives" => {
            description.objectives.iter().map(|objective| objective.observation.clone()).collect()
        }
        "action_spaces" => description.action_spaces.iter().map(|space| space.name.clone()).collect(),
        _ => session.actions().iter().map(|action| session.env.action_space().name_of(action)).collect(),
    })
}

pub(super) fn choices(
    toolbox: &Toolbox,
    session: Option<&mut Session>,
    parameter: &str,
) -> Result<Vec<String>> {
    match (parameter, session) {
        ("session", _) => Ok(lock(&toolbox.sessions).open.iter().map(|(id, _)| id.clone()).collect()),
        ("benchmark", _) => {
            let at_hand = Dataset::all().into_iter().filter(|it| it.is_installed() && !it.is_endless());
            Ok(at_hand.flat_map(|dataset| dataset.names()).flatten().collect())
        }
        ("actions", Some(session)) => session.allowed_actions(),
        ("name", Some(session)) => of_session(session, "observations"),
        ("objective", Some(session)) => of_session(session, "objectives"),
        ("function", Some(session)) => session.functions(),
        _ => Ok(Vec::new()),
    }
}

//! A recipe's entry that names an inlining policy, and applying that to any source.

use std::path::Path;

use optgym_proto::{Error, Result};
use optgym_service::envs::building;
use serde::{Deserialize, Serialize};

use super::compiler::{Finished, Given};
use super::file::Recipe;
use super::watch::{Event, Watcher};
use crate::Policy;
use crate::benchmark::paths::{relative, utf8};

/// What `tune --check` calls the entry.
pub(crate) const ENTRY_NAME: &str = "the policy";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PolicyEntry {
    /// `builtin`, or a path from the recipe's folder.
    pub inline: String,
}

impl PolicyEntry {
    pub(super) fn new(policy: &Policy, recipe: &Recipe) -> Result<Self> {
        check(policy)?;
        if policy.is_builtin() {
            return Ok(Self { inline: policy.name().into() });
        }
        let path =
            Path::new(policy.name()).canonicalize().map_err(|error| Error::io(policy.name(), error))?;
        let name = utf8(&relative(recipe.folder(), &path))?.to_owned();
        Ok(Self { inline: if name == "builtin" { format!("./{name}") } else { name } })
    }

    pub(super) fn load(&self, recipe: &Recipe) -> Result<Policy> {
        let path = if self.inline == "builtin" {
            self.inline.clone().into()
        } else {
            recipe.folder().join(&self.inline)
        };
        Policy::load(path).and_then(|policy| check(&policy).map(|()| policy))
    }
}

fn check(policy: &Policy) -> Result<()> {
    if policy.env() == building::POLICY_ENV {
        return Ok(());
    }
    let (name, env) = (policy.name(), policy.env());
    Err(Error::invalid(format!(
        "the policy {name} is for {env}, and a build takes one for {}",
        building::POLICY_ENV
    )))
}

/// A call that compiles sources for which a recipe has a policy.
pub(super) struct AdvisedCall<'a> {
    pub given: &'a Given,
    pub watcher: Option<&'a Watcher>,
    pub here: &'a Path,
    pub is_gccs: bool,
}

impl AdvisedCall<'_> {
    /// Whatever goes wrong, the command is run again as it was given, and the build has that.
    pub fn run(
        &self,
        policy: Result<Policy>,
        sources: &[&str],
        mut notice: impl FnMut(&str),
    ) -> Result<Finished> {
        let advised = policy.and_then(|policy| self.advised(&policy));
        if let Some(watcher) = self.watcher {
            let problem = advised.as_ref().err().map(Error::to_string);
            watcher.tell(&Event::Applied { entry: ENTRY_NAME.into(), problem })?;
        }
        advised.or_else(|error| {
            let finished = self.given.run()?;
            // After an error in the source, that error is all that the user needs.
            if finished.status == 0 {
                notice(&format!("{} is compiled without its recipe: {error}", sources.join(", ")));
            }
            Ok(finished)
        })
    }

    fn advised(&self, policy: &Policy) -> Result<Finished> {
        if self.is_gccs {
            return Err(Error::unsupported("a policy is for clang, and this is GCC"));
        }
        let inlines = |values: &[Option<f64>]| match policy.choose(values)? {
            action @ ("keep" | "inline") => Ok(action == "inline"),
            other => Err(Error::invalid(format!("the policy {}: unknown action {other:?}", policy.name()))),
        };
        // The command differs in each run, so a cache could only fill up with it.
        let command = Given { launcher: None, ..self.given.clone() }.command();
        let output = building::compile_with_advice(command, self.here, policy.features(), inlines)?;
        Ok(Finished { status: 0, stdout: output.stdout, stderr: output.stderr })
    }
}

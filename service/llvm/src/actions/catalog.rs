//! The built-in actions, and which of them an LLVM has.

use std::collections::BTreeSet;

use optgym_proto::{ErrorKind, Result};

use super::{Passes, tiers};

const TABLE: &str = include_str!("passes.tsv");
const NO_OP: &str = "no-op-module";

/// Each built-in action's name and definition, for the LLVM that was probed.
pub struct Catalog {
    pub(crate) passes_all: Vec<(&'static str, &'static str)>,
    /// The actions of the space `Optimize`, in order.
    pub optimize: Vec<(&'static str, &'static str)>,
    /// How many of those come before a user's own.
    pub(crate) before_own: usize,
}

impl Catalog {
    /// The names of the actions that run a pass which the stock compiler does not.
    pub(crate) fn experimental(&self) -> BTreeSet<&'static str> {
        let all = self.passes_all.iter().chain(&self.optimize);
        all.filter(|(_, definition)| !tiers::is_standard(&Passes::built_in(definition).pipeline))
            .map(|(name, _)| *name)
            .collect()
    }

    /// The definition of the action with this name, in either space. Its dash may be left off.
    pub(crate) fn definition(&self, name: &str) -> Option<&'static str> {
        let mut all = self.optimize.iter().chain(&self.passes_all);
        all.find(|(known, _)| *known == name || known[1..] == *name).map(|(_, definition)| *definition)
    }

    /// The C API cannot list passes, so each in the table is tried. `PassesAll` keeps its positions with a
    /// no-op for a pass that is missing; `Optimize` leaves it out.
    pub(crate) fn probe(check: impl Fn(&str) -> Result<()>) -> Result<Self> {
        let rows: Vec<Vec<&str>> = TABLE
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| line.split('\t').collect())
            .collect();
        let mut unknown = Vec::new();
        let spellings: Vec<&str> = rows.iter().map(|row| pipeline_of(row[2])).collect();
        find_unknown(&spellings, &check, &mut unknown)?;

        let mut catalog = Self { passes_all: Vec::new(), optimize: Vec::new(), before_own: 0 };
        for row in &rows {
            let (name, spaces) = (row[0], row[1]);
            let older = || row.get(3).copied().filter(|older| check(pipeline_of(older)).is_ok());
            let pipeline = Some(row[2]).filter(|first| !unknown.contains(&pipeline_of(first))).or_else(older);
            if matches!(spaces, "all" | "both") {
                catalog.passes_all.push((name, pipeline.unwrap_or(NO_OP)));
            }
            if spaces != "all" {
                catalog.optimize.extend(pipeline.map(|pipeline| (name, pipeline)));
            }
            if spaces != "later" {
                catalog.before_own = catalog.optimize.len();
            }
        }
        Ok(catalog)
    }
}

fn pipeline_of(definition: &str) -> &str {
    definition.split(' ').next().unwrap_or_default()
}

/// Tries the pipelines as one, and halves the list where that fails.
fn find_unknown<'a>(
    pipelines: &[&'a str],
    check: &impl Fn(&str) -> Result<()>,
    unknown: &mut Vec<&'a str>,
) -> Result<()> {
    match check(&pipelines.join(",")) {
        Err(error) if error.kind() == ErrorKind::InvalidArgument => {}
        other => return other,
    }
    if let [only] = pipelines {
        unknown.push(only);
        return Ok(());
    }
    let (first, second) = pipelines.split_at(pipelines.len() / 2);
    find_unknown(first, check, unknown)?;
    find_unknown(second, check, unknown)
}

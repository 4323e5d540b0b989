//! Whether a tuned shader still keeps the [`Terms`] of the original. Nothing is run.
//!
//! No term may be new or changed. One may be gone only if stock `-Os` or `-O` removes it too, as they do with a
//! binding, an input or a specialisation constant that nothing uses: Vulkan lets a host go on supplying those.

use std::collections::BTreeSet;

use optgym_proto::{ErrorKind, Result, Verdict};

use super::Spirv;
use super::binary::Shader;
use super::input::Input;
use super::terms::Terms;

const STOCK_LEVELS: [&str; 2] = ["-Os", "-O"];
/// The pass with which those remove what is unused.
const STOCK_ELIMINATION: &str = "--eliminate-dead-code-aggressive";

/// The contract of one of a benchmark's shaders.
pub(super) struct Contract<'a> {
    spirv: &'a Spirv,
    input: &'a Input,
    original: &'a Shader,
    terms: Terms,
}

impl<'a> Contract<'a> {
    pub fn of(spirv: &'a Spirv, input: &'a Input, position: usize) -> Self {
        let original = &input.shaders[position];
        Self { spirv, input, original, terms: Terms::of(original) }
    }

    /// The terms after a flag, unless `spirv-opt` cannot apply it to this shader.
    fn after(&self, shader: &Shader, flag: &str) -> Result<Option<Terms>> {
        match self.spirv.optimise(self.input, shader, flag) {
            Err(error) if matches!(error.kind(), ErrorKind::Crashed | ErrorKind::CommandFailed) => Ok(None),
            result => result.map(|shader| Some(Terms::of(&shader))),
        }
    }

    /// Those of `names` that the stock pipelines keep.
    fn required<'n>(&self, mut names: BTreeSet<&'n str>) -> Result<BTreeSet<&'n str>> {
        for level in STOCK_LEVELS {
            if !names.is_empty()
                && let Some(stock) = self.after(self.original, level)?
            {
                names.retain(|name| stock.has(name));
            }
        }
        Ok(names)
    }

    fn lost(&self, tuned: &Terms) -> Result<BTreeSet<&str>> {
        self.required(self.terms.whole().map(|(name, _)| &**name).filter(|name| !tuned.has(name)).collect())
    }

    fn changed(&self, tuned: &Terms) -> Vec<String> {
        let Terms { interface, specialisation_constants, members } = &self.terms;
        let pairs =
            [(interface, &tuned.interface), (specialisation_constants, &tuned.specialisation_constants)];
        let pairs = pairs.into_iter().chain(members.as_ref().zip(tuned.members.as_ref()));
        let changes = pairs.flat_map(|(before, after)| {
            after.difference(before).map(|(name, _)| match before.iter().any(|(known, _)| known == name) {
                true => format!("{name} has changed"),
                false => format!("{name} is new"),
            })
        });
        changes.collect()
    }

    /// Whether `flag`, which gave `tuned`, has removed a term that must stay and done nothing worse. Some passes do
    /// that by design, to whatever no instruction reads.
    ///
    /// Other breaches point to a fault, which validation should report: a term that has changed, or one that an
    /// earlier pass has left for the stock elimination to remove.
    pub fn is_trimmed_by(&self, flag: &str, tuned: &Shader) -> Result<bool> {
        if STOCK_LEVELS.contains(&flag) || flag == STOCK_ELIMINATION {
            return Ok(false);
        }
        let tuned = Terms::of(tuned);
        Ok(self.changed(&tuned).is_empty() && !self.lost(&tuned)?.is_empty())
    }

    fn breaches(&self, shader: &Shader) -> Result<Vec<String>> {
        if shader.digest == self.original.digest {
            return Ok(Vec::new());
        }
        let tuned = Terms::of(shader);
        let mut breaches: Vec<_> = self.lost(&tuned)?.iter().map(|name| format!("{name} is gone")).collect();
        breaches.extend(self.changed(&tuned));
        // A run uses the defaults, so it cannot show that a pass has put one in its constant's place.
        if !tuned.specialisation_constants.is_empty()
            && let Some(live) = self.after(shader, STOCK_ELIMINATION)?
        {
            let unused = tuned.specialisation_constants.difference(&live.specialisation_constants);
            let unused = self.required(unused.map(|(name, _)| &**name).collect())?;
            breaches.extend(unused.iter().map(|name| format!("{name} no longer has any effect")));
        }
        Ok(breaches)
    }
}

/// Each way in which `shaders` break the contracts of the benchmark's own, in words.
pub(super) fn breaches(spirv: &Spirv, input: &Input, shaders: &[Shader]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for (at, shader) in shaders.iter().enumerate() {
        let place = if shaders.len() > 1 { format!("in {}, ", input.names[at]) } else { String::new() };
        all.extend(
            Contract::of(spirv, input, at).breaches(shader)?.iter().map(|how| format!("{place}{how}")),
        );
    }
    Ok(all)
}

pub(super) fn verdict(spirv: &Spirv, input: &Input, shaders: &[Shader]) -> Result<Verdict> {
    Ok(match &breaches(spirv, input, shaders)?[..] {
        [] => Verdict::Passed,
        all => Verdict::Failed(format!("the shader's contract is broken: {:.600}", all.join("; "))),
    })
}

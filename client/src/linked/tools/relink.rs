//! The tool for a build by clang or GCC: its units are compiled again, and its link is run on the results.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use optgym_proto::{Digest, Error, Result};
use optgym_service::Cache;

use super::bolt::{self, Bolt};
use super::clang_size::ForSize;
use super::clang_speed::ForSpeed;
use super::flags::Sources;
use super::{Built, Calls, Estimate, HotSpot, Known, Tool, Training};
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::Image;
use crate::linked::link::{Contract, Link, Replacement};
use crate::linked::menu::{Filter, Knob, Menu, Tradeoff, rows};
use crate::linked::objective::{Allowance, Objective};
use crate::linked::unit::Form;

const LINKER: &str = include_str!("linker.txt");
const GARBAGE_COLLECTION: &str = "-Wl,--gc-sections";
/// For each of a tool's caches.
pub(super) const CACHE_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Many trials side by side, each on one core and with no debug information.
    Search,
    /// The user's build, on every core.
    Build,
}

impl Purpose {
    pub(super) fn jobs(self) -> usize {
        if self == Self::Build { optgym_runtime::cores() } else { 1 }
    }
}

/// What a way of compiling has to go on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub link: &'a Link,
    pub contract: &'a Contract,
    pub purpose: Purpose,
    /// The recipe's folder, from which units are named.
    pub folder: &'a Path,
    pub objective: Objective,
    /// The folder that has the profiles, or is to get them.
    pub profiles: &'a Path,
    /// Whether every choice is a flag for the whole build.
    pub is_flags_only: bool,
}

/// A way to compile a link's units again.
pub(super) trait Recompile: Sync {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu>;
    fn compile(&self, choices: &Choices) -> Result<Replacement>;
    /// `build` gives the artifact, for a way that has no quicker one.
    fn estimate(
        &self,
        _choices: &Choices,
        _known: &Known,
        _build: &dyn Fn() -> Result<Arc<Built>>,
    ) -> Result<Estimate> {
        Ok(Estimate::default())
    }
    fn train(&self, _run: Training<'_>) -> Result<()> {
        Ok(())
    }
    /// The name by which a symbol's function can have choices.
    fn function_of(&self, _symbol: &str) -> Result<Option<String>> {
        Ok(None)
    }
    /// Keeps those that can have choices under these, and gives them their loops.
    fn hot_spots(&self, _choices: &Choices, spots: Vec<HotSpot>) -> Result<Vec<HotSpot>> {
        Ok(spots)
    }
    fn long_running(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
    fn fingerprint(&self, _choices: &Choices, _function: &str) -> Result<Option<Digest>> {
        Ok(None)
    }
    fn calls(&self, choices: &Choices) -> Result<Calls>;
    fn functions(&self) -> Result<BTreeSet<String>>;
    /// The control: the inputs for which this way gives other code than the build's, with no tuning, and why.
    fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>>;
}

pub struct Relink<'a> {
    context: Context<'a>,
    way: Box<dyn Recompile + 'a>,
    linked: Cache<Digest, Arc<Built>>,
}

impl<'a> Relink<'a> {
    /// The link's units must be of one form.
    pub fn new(context: Context<'a>) -> Result<Self> {
        let way: Box<dyn Recompile> = match context.link.units().next().map(|(_, unit)| &unit.form) {
            Some(Form::Bitcode(_)) if context.objective == Objective::Size => Box::new(ForSize::new(context)),
            Some(Form::Bitcode(_)) => Box::new(ForSpeed::new(context)),
            Some(Form::Preprocessed(_)) => Box::new(Sources::new(context)?),
            None => return Err(Error::invalid("none of its objects can be compiled again")),
        };
        Ok(Self { context, way, linked: Cache::new(CACHE_BYTES) })
    }

    pub fn replacement(&self, choices: &Choices) -> Result<Replacement> {
        let flag =
            |word: &'_ String| if word == bolt::WORD { bolt::LINK_FLAG.to_owned() } else { word.clone() };
        Ok(self.way.compile(choices)?.with_flags(choices.get(&Scope::Link).iter().map(flag)))
    }

    /// What becomes of the linked `file`, if the choices have it rewritten.
    pub fn rewritten(&self, choices: &Choices, file: &[u8]) -> Result<Option<Vec<u8>>> {
        let Context { purpose, profiles, .. } = self.context;
        let rewrite = || Bolt::find()?.rewrite(file, profiles, purpose == Purpose::Build);
        choices.has(&Scope::Link, bolt::WORD).then(rewrite).transpose()
    }

    /// BOLT needs the artifact's symbols.
    fn bolt(&self) -> Option<Tradeoff> {
        let Context { link, contract, is_flags_only, .. } = self.context;
        let is_fit = matches!(&*contract.stock.machine, "x86_64" | "aarch64")
            && !["-s", "--strip-all"].iter().any(|flag| link.has(flag));
        (is_fit && !is_flags_only && Bolt::find().is_ok()).then(|| Tradeoff {
            choices: vec![Choice(Scope::Link, bolt::WORD.into())],
            gives_up: bolt::GIVES_UP,
            allowance: Some(Allowance::Bolt),
        })
    }

    pub fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>> {
        self.way.control(jobs)
    }
}

impl Tool for Relink<'_> {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let (mut menu, link) = (self.way.menu(filter)?, self.context.link);
        if self.context.objective == Objective::Speed {
            menu.tradeoffs.extend(self.bolt());
            return Ok(menu);
        }
        let is_given = |word: &String| {
            word.split(',').skip(usize::from(word.starts_with("-Wl,"))).all(|piece| link.has(piece))
        };
        // Under LTO a link is most of a trial, and this one ends once it has read its flags.
        let is_known = |knob: &Knob| {
            let flags = knob.0[0].iter().filter(|choice| choice.0 == Scope::Link).map(|choice| &*choice.1);
            link.trial(&Replacement::default().with_flags(flags.chain(["-Wl,--version"]))).is_ok()
        };
        let (mut knobs, mut usual) = (Vec::new(), Vec::new());
        for row in rows(LINKER, filter).into_iter().filter(|row| !row.values.iter().flatten().all(is_given)) {
            let collects = row.values[0].iter().any(|word| word == GARBAGE_COLLECTION);
            match row.kind {
                _ if collects && link.has("--no-gc-sections") || !is_known(&row.knob()) => {}
                // A script that was written for a link without it may have no KEEP.
                "link" if collects && link.has_script() && !link.has("--gc-sections") => {
                    menu.tradeoffs.push(row.tradeoff())
                }
                "link" => knobs.push(row.knob()),
                "usual" => usual.push(row.knob()),
                _ => menu.tradeoffs.push(row.tradeoff()),
            }
        }
        menu.knobs.splice(..0, knobs);
        // The plain starts are for where the contract refuses one of these.
        let with_usual =
            menu.starts.iter().map(|start| start.with(usual.iter().flat_map(|knob| knob.0[0].clone())));
        let with_usual = with_usual.collect();
        menu.fallbacks = std::mem::replace(&mut menu.starts, with_usual);
        menu.knobs.extend(usual);
        Ok(menu)
    }

    fn build(&self, choices: &Choices) -> Result<Arc<Built>> {
        let (Context { link, contract, .. }, replacement) = (self.context, self.replacement(choices)?);
        let each = replacement
            .objects
            .iter()
            .map(|(at, parts)| Digest::of(parts.iter().map(|part| &***part)).then(at.to_le_bytes()));
        let key = Digest::of(each).then(Digest::of(&replacement.flags));
        self.linked.get_or_try(key, || {
            let file =
                if choices.is_empty() { link.stock.to_vec() } else { link.trial(&replacement)?.read("")? };
            let (bytes, image) = (2 * file.len(), contract.check(link, &replacement, &file)?);
            let built = match self.rewritten(choices, &file)? {
                Some(file) => Built { image: Image::read(&file)?, file },
                None => Built { file, image },
            };
            Ok((Arc::new(built), bytes))
        })
    }

    fn estimate(&self, choices: &Choices, known: &Known) -> Result<Estimate> {
        self.way.estimate(choices, known, &|| self.build(choices))
    }

    fn calls(&self, choices: &Choices) -> Result<Calls> {
        self.way.calls(choices)
    }

    fn is_lto(&self) -> bool {
        self.context.link.units().any(|(_, unit)| unit.is_lto)
    }

    fn functions(&self) -> Result<BTreeSet<String>> {
        self.way.functions()
    }

    fn train(&self, run: Training<'_>) -> Result<()> {
        self.way.train(run)
    }

    fn train_bolt(&self, choices: &Choices, run: Training<'_>) -> Result<()> {
        let linked = self.context.link.trial(&self.replacement(choices)?.with_flags([bolt::LINK_FLAG]))?;
        Bolt::find()?.train(&linked.read("")?, self.context.profiles, run)
    }

    fn hot_spots(&self, choices: &Choices, symbols: &[(String, f64)]) -> Result<Vec<HotSpot>> {
        let mut shares = BTreeMap::<_, f64>::new();
        for (symbol, share) in symbols {
            if let Some(name) = self.way.function_of(symbol)? {
                *shares.entry(name).or_default() += share;
            }
        }
        let spot = |(name, share)| HotSpot { name, share, loops: Vec::new() };
        self.way.hot_spots(choices, shares.into_iter().map(spot).collect())
    }

    fn long_running(&self) -> Result<Vec<String>> {
        self.way.long_running()
    }

    fn fingerprint(&self, choices: &Choices, function: &str) -> Result<Option<Digest>> {
        self.way.fingerprint(choices, function)
    }

    fn shifted(&self, choices: &Choices, padding: usize) -> Option<Vec<u8>> {
        let replacement = Replacement { padding, ..self.replacement(choices).ok()? };
        let file = self.context.link.trial(&replacement).ok()?.read("").ok()?;
        Some(self.rewritten(choices, &file).ok()?.unwrap_or(file))
    }
}

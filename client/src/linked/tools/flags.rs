//! Compiling units again from their preprocessed source, with more flags. This is GCC's way, and clang's where the
//! result is to be flags alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Digest, Result};
use optgym_service::Cache;
use optgym_service::envs::building::{same_program, source_name};
use optgym_service::process::{Command, Scratch};

use super::c_source::{self, Definition};
use super::gcc::{Settings, is_open};
use super::relink::{CACHE_BYTES, Context, Purpose, Recompile};
use super::{
    Built, Calls, Estimate, Known, PROFILE_USE, Training, by_flags, clang_size, clang_speed, files_in, gcc,
    once,
};
use crate::benchmark::flags::listed;
use crate::benchmark::paths::relative;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::{Image, elf};
use crate::linked::link::{Object, Replacement};
use crate::linked::menu::{Filter, Knob, Menu, rows};
use crate::linked::objective::Objective;
use crate::linked::unit::{Family, Form, Unit, asks_for_lto, tool};
use crate::threads::in_parallel;

const LTO: &str = "-flto";
const PROFILE_GENERATE: &str = "-fprofile-generate";
/// Before this GCC, an `optimize` attribute undoes flags of the command, such as `-fno-strict-aliasing`.
const FIRST_GCC_FOR_ATTRIBUTES: u32 = 12;

struct Source<'a> {
    /// Among the link's inputs.
    position: usize,
    unit: &'a Unit,
    /// As [`Scope::Unit`] has it.
    name: String,
    is_cxx: bool,
    reads_frames: bool,
    definitions: Vec<Definition>,
    settings: OnceLock<Result<Settings>>,
}

impl Source<'_> {
    fn settings(&self) -> Result<&Settings> {
        once(&self.settings, || Settings::of(&self.unit.compiler, &self.unit.directory, &self.unit.flags))
    }
}

pub(super) struct Sources<'a> {
    context: Context<'a>,
    sources: Vec<Source<'a>>,
    /// The positions of the units that are not to be given LTO.
    apart: BTreeSet<usize>,
    /// The unit of each function.
    owners: OnceLock<Result<BTreeMap<String, Scope>>>,
    objects: Cache<Digest, Object>,
}

/// The flags that the link gets for these choices, before those of [`Scope::Link`]. Under LTO, GCC compiles there.
pub fn flags_for_link(family: Family, choices: &Choices) -> Vec<String> {
    let compile = choices
        .get(&Scope::Compile)
        .iter()
        .filter(|flag| family == Family::Gcc || listed("-flto* -O*", flag));
    compile.cloned().collect()
}

impl<'a> Sources<'a> {
    pub fn new(context: Context<'a>) -> Result<Self> {
        let source = |&(position, unit): &(usize, &'a Unit)| {
            let is_cxx = matches!(&unit.form, Form::Preprocessed(language) if language.starts_with("c++"));
            let code = unit.code()?;
            let (definitions, reads_frames) =
                (c_source::definitions(&code, is_cxx), c_source::reads_frames(&code));
            let name = relative(context.folder, &unit.source).to_string_lossy().into_owned();
            Ok(Source { position, unit, name, is_cxx, reads_frames, definitions, settings: OnceLock::new() })
        };
        let sources = in_parallel(optgym_runtime::cores(), &context.link.units().collect::<Vec<_>>(), source);
        let sources: Vec<_> = sources.into_iter().collect::<Result<_>>()?;
        // Code that reads a frame or a return address counts on calls between units staying calls.
        let apart = sources.iter().filter(|source| source.reads_frames || !is_open(&source.unit.flags, LTO));
        let apart = context.link.with_overridden(apart.map(|source| source.position).collect());
        Ok(Self { context, sources, apart, owners: OnceLock::new(), objects: Cache::new(CACHE_BYTES) })
    }

    fn largest(&self) -> &'a Unit {
        self.sources
            .iter()
            .map(|source| source.unit)
            .max_by_key(|unit| unit.weight())
            .expect("there is a unit")
    }

    /// `attributes` gives those of a function that is not pinned.
    fn object(
        &self,
        source: &Source<'_>,
        more: &[String],
        attributes: impl Fn(&Definition) -> Option<String>,
    ) -> Result<Object> {
        let (Source { unit, definitions, .. }, no_debug) = (source, self.context.purpose == Purpose::Search);
        let attributes = |each: &Definition| attributes(each).filter(|_| !each.is_pinned);
        let all = definitions.iter().map(|each| attributes(each).unwrap_or_default());
        let key = Digest::of(all).then(Digest::of(more)).then(source.position.to_le_bytes());
        self.objects.get_or_try(key, || {
            let (Form::Preprocessed(language), folder) = (&unit.form, Scratch::new()?) else {
                unreachable!("the units are of one form")
            };
            let code =
                folder.write("in", c_source::with_attributes(&unit.code()?, definitions, attributes))?;
            let command = tool(&unit.compiler, &unit.directory)
                .env("TMPDIR", folder.path())
                .args(&unit.flags)
                .args(more);
            let command = self.with_profile(command, source, more);
            let command =
                command.args(no_debug.then_some("-g0")).args(["-w", "-c", "-x", language]).arg(code);
            command.arg("-o").arg(folder.path().join("out.o")).run()?;
            let object = folder.read("out.o")?;
            Ok((Arc::new(object.clone().into()), object.len()))
        })
    }

    /// GCC names a unit's counts, and the static functions in them, after its output, which is another in each trial.
    fn with_profile(&self, command: Command, source: &Source<'_>, flags: &[String]) -> Command {
        let has = |flag: &str| flags.iter().any(|each| each == flag);
        if !has(PROFILE_USE) && !has(PROFILE_GENERATE) {
            return command;
        }
        let stem = |source: &Source<'_>| source.name.replace(|c: char| !c.is_alphanumeric(), "_");
        let earlier = self.sources.iter().filter(|other| other.position < source.position);
        let namesakes = earlier.filter(|other| stem(other) == stem(source)).count();
        let name = stem(source) + &"_".repeat(namesakes);
        let (directory, profiles) = (source.unit.directory.display(), self.context.profiles.display());
        let reading = [format!("{PROFILE_USE}={profiles}"), format!("-fprofile-prefix-path={directory}")];
        let command = command.env("PWD", &source.unit.directory).args(["-dumpdir", "", "-dumpbase", &name]);
        command.args(reading.into_iter().filter(|_| has(PROFILE_USE)))
    }

    fn tuned(&self, source: &Source<'_>, choices: &Choices) -> Result<Object> {
        let is_open = |flag: &&String| match flag.as_str() {
            _ if self.context.is_flags_only => true,
            LTO => !self.apart.contains(&source.position),
            _ => is_open(&source.unit.flags, flag),
        };
        let own = choices.get(&Scope::Unit(source.name.clone()));
        let flags: Vec<_> = choices.get(&Scope::Compile).iter().chain(own).filter(is_open).cloned().collect();
        let has_own =
            |function: &Definition| !choices.get(&Scope::Function(function.name.clone())).is_empty();
        let settings = source.definitions.iter().any(has_own).then(|| source.settings()).transpose()?;
        self.object(source, &flags, |function| {
            if function.may_be_inlined && choices.has(&Scope::Inline, &function.name) {
                return Some("always_inline".into());
            }
            let own: Vec<_> = choices
                .get(&Scope::Function(function.name.clone()))
                .iter()
                .filter(is_open)
                .cloned()
                .collect();
            let noinline = function.may_be_noinline && choices.has(&Scope::NoInline, &function.name);
            let optimize = settings
                .filter(|_| !own.is_empty())
                .map(|settings| settings.attribute(&source.unit.flags, &flags, &own));
            let all = noinline.then(|| "noinline".into()).into_iter().chain(optimize);
            Some(all.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())
        })
    }

    /// The control for attributes: one that changes no option must change no code.
    fn takes_attributes(&self) -> Result<bool> {
        let version =
            tool(&self.largest().compiler, &self.largest().directory).arg("-dumpversion").run()?.stdout;
        let major = String::from_utf8_lossy(&version)
            .trim()
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok());
        let with_functions =
            self.sources.iter().enumerate().filter(|(_, source)| !source.definitions.is_empty());
        // An attribute keeps a function from being inlined, and two with attributes from being merged.
        let apart = ["-fno-lto", "-fno-inline", "-fno-ipa-icf"].map(String::from);
        for ((at, unit), _) in by_flags(with_functions.map(|(at, source)| (at, source.unit))) {
            let plain = self.object(&self.sources[at], &apart, |_| None)?;
            let attribute = self.sources[at].settings()?.attribute(&unit.flags, &[], &[]);
            let marked = self.object(&self.sources[at], &apart, |_| Some(attribute.clone()));
            if !marked.is_ok_and(|marked| same_program(&plain, &marked)) {
                return Ok(false);
            }
        }
        Ok(major >= Some(FIRST_GCC_FOR_ATTRIBUTES))
    }

    fn owners(&self) -> Result<&BTreeMap<String, Scope>> {
        once(&self.owners, || {
            let mut owners = BTreeMap::new();
            for source in self.sources.iter().rev() {
                let mut names: Vec<_> = source.definitions.iter().map(|each| each.name.clone()).collect();
                if source.is_cxx {
                    let object = match source.unit.is_lto {
                        true => self.object(source, &["-fno-lto".into()], |_| None)?,
                        false => self.context.link.inputs[source.position].object.clone(),
                    };
                    names.extend(elf::contents(&object).1.iter().map(|each| declared_name(&each.name)));
                }
                owners.extend(names.into_iter().map(|name| (name, Scope::Unit(source.name.clone()))));
            }
            Ok(owners)
        })
    }

    /// Pasted flags reach every unit, and LTO would take those that a script names from their places.
    fn may_add_lto(&self) -> bool {
        let link = self.context.link;
        let is_fit = link.left_alone.is_empty() && self.apart.is_empty();
        (is_fit || !self.context.is_flags_only)
            && (self.largest().family == Family::Gcc || !link.has("-shared"))
    }

    fn gcc_menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let mut units = self.sources.iter().map(|source| &source.unit.flags);
        let is_open = |flag: &str| match self.context.is_flags_only {
            true => units.clone().all(|flags| is_open(flags, flag)),
            false => units.clone().any(|flags| is_open(flags, flag)),
        };
        let mut menu = gcc::menu(self.largest(), self.context.objective, filter, is_open)?;
        if self.context.is_flags_only {
            // Each build would look for the counts under other names.
            menu.starts.retain(|start| !start.has(&Scope::Compile, PROFILE_USE));
            menu.profile = None;
        }
        if !units.all(|flags| asks_for_lto(flags.iter())) && self.may_add_lto() {
            // Plain `ar` can index an object for LTO only if that has code too.
            let is_archived = self.context.link.has_members;
            let flags = [LTO]
                .into_iter()
                .chain((self.context.is_flags_only && is_archived).then_some("-ffat-lto-objects"));
            let lto: Vec<_> = flags.map(|flag| Choice(Scope::Compile, flag.into())).collect();
            menu.starts
                .splice(..0, menu.starts.iter().map(|start| start.with(lto.clone())).collect::<Vec<_>>());
            menu.knobs.push(Knob(vec![lto]));
        }
        match !self.context.is_flags_only && self.takes_attributes()? {
            true => menu.inlining = vec![Scope::Inline, Scope::NoInline],
            false => (menu.function_flags, menu.function_knobs) = Default::default(),
        }
        // Flags for a unit add little where all its functions can have their own.
        let needs_units = menu.function_flags.is_empty() || self.sources.iter().any(|source| source.is_cxx);
        if self.context.is_flags_only || self.sources.len() == 1 || !needs_units {
            menu.unit_flags.clear();
        }
        Ok(menu)
    }

    /// LLVM's options go to the compiler, and to lld for what it compiles under LTO.
    fn clang_menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let (link, mut menu) = (self.context.link, Menu::default());
        let version = link.trial(&Replacement::default().with_flags(["-Wl,--version"]))?.printed;
        let is_lld = String::from_utf8_lossy(&version).contains("LLD");
        let compile = |flag: &str| Choice(Scope::Compile, flag.into());
        let option = |word: &String| {
            let for_link = is_lld.then(|| Choice(Scope::Link, format!("-Wl,-mllvm={word}")));
            [compile(&format!("-mllvm={word}"))].into_iter().chain(for_link)
        };
        let is_for_size = self.context.objective == Objective::Size;
        let is_open = |flag: &str| self.sources.iter().all(|source| is_open(&source.unit.flags, flag));
        let is_clangs = |flag: &str| listed("-fomit-frame-pointer -ffast-math -march=* -mtune=*", flag);
        for row in rows(if is_for_size { clang_size::TABLE } else { clang_speed::TABLE }, filter) {
            let first = &row.values[0][0];
            match row.kind {
                "whole" | "late" if is_clangs(first) => menu.knobs.extend(is_open(first).then(|| row.knob())),
                "pass" | "code" | "whole" | "early" | "late" => menu.knobs.push(Knob(
                    row.values.iter().map(|words| words.iter().flat_map(option).collect()).collect(),
                )),
                "clang" if !first.contains('=') && is_open(first) => menu.knobs.push(row.knob()),
                "advice" => menu.tradeoffs.push(row.tradeoff()),
                _ => {}
            }
        }
        let plain = Choices::from_iter([compile(if is_for_size { "-Oz" } else { "-O3" })]);
        if self.largest().is_lto || self.may_add_lto() {
            let merged = plain.with([compile("-flto=full")]);
            let pipeline = |passes| {
                [
                    compile("-Xclang=-disable-llvm-passes"),
                    Choice(Scope::Link, format!("-Wl,--lto-newpm-passes={passes}")),
                ]
            };
            // Commas would split the flag, and wasm-ld has none such.
            menu.starts.extend(
                ["default<Oz>", "lto<Oz>"]
                    .into_iter()
                    .filter(|_| is_lld && is_for_size)
                    .map(|passes| merged.with(pipeline(passes))),
            );
            menu.starts.push(merged);
        }
        menu.starts.push(plain);
        Ok(menu)
    }
}

/// A function's name as its definition has it. Overloads, and the instances of a template, share one.
fn declared_name(symbol: &str) -> String {
    let (name, options) =
        (source_name(symbol), cpp_demangle::DemangleOptions::new().no_params().no_return_type());
    let demangled = name
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(name).ok()?.demangle(&options).ok())
        .flatten();
    let qualified = demangled.as_deref().and_then(|full| full.split(['<', '[']).next()).unwrap_or(name);
    qualified.rsplit("::").next().unwrap_or_default().to_owned()
}

impl Recompile for Sources<'_> {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu> {
        if self.largest().family == Family::Gcc { self.gcc_menu(filter) } else { self.clang_menu(filter) }
    }

    fn compile(&self, choices: &Choices) -> Result<Replacement> {
        let mut replacement =
            Replacement::default().with_flags(flags_for_link(self.largest().family, choices));
        if self.context.purpose == Purpose::Build && choices.has(&Scope::Compile, LTO) {
            // The number of jobs does not change the code.
            replacement.flags.push(format!("{LTO}={}", self.context.purpose.jobs()));
        }
        if !self.context.is_flags_only {
            replacement.flags.extend(self.context.contract.flags());
        }
        if choices.scopes().any(|(scope, _)| *scope != Scope::Link) {
            let objects =
                in_parallel(self.context.purpose.jobs(), &self.sources, |source| self.tuned(source, choices));
            for (source, object) in self.sources.iter().zip(objects) {
                replacement.objects.insert(source.position, vec![object?]);
            }
        }
        Ok(replacement)
    }

    fn estimate(&self, _: &Choices, _: &Known, build: &dyn Fn() -> Result<Arc<Built>>) -> Result<Estimate> {
        let (mut estimate, owners) = (Estimate::default(), self.owners()?);
        let definitions = self.sources.iter().flat_map(|source| &source.definitions);
        let open: BTreeSet<_> = definitions.filter(|each| !each.is_pinned).map(|each| &each.name).collect();
        for (name, bytes) in
            build()?.image.sizes_by(|symbol| symbol.is_function.then(|| declared_name(&symbol.name)))
        {
            let scopes = owners
                .get(&name)
                .cloned()
                .into_iter()
                .chain(open.contains(&name).then(|| Scope::Function(name.clone())));
            scopes.for_each(|scope| *estimate.sizes.entry(scope).or_default() += bytes);
        }
        Ok(estimate)
    }

    fn train(&self, run: Training<'_>) -> Result<()> {
        let counting =
            [gcc::LEVEL_FOR_SPEED, PROFILE_GENERATE].map(|flag| Choice(Scope::Compile, flag.into()));
        let counting = Choices::from_iter(counting);
        let objects = in_parallel(optgym_runtime::cores(), &self.sources, |source| {
            Ok((source.position, vec![self.tuned(source, &counting)?]))
        });
        let replacement =
            Replacement { objects: objects.into_iter().collect::<Result<_>>()?, ..Default::default() };
        let file = self.context.link.trial(&replacement.with_flags([PROFILE_GENERATE]))?.read("")?;
        let profiles = self.context.profiles;
        run(&file, &[("GCOV_PREFIX", profiles.as_ref()), ("GCOV_PREFIX_STRIP", "999".as_ref())])?;
        files_in(profiles).map(drop)
    }

    fn function_of(&self, symbol: &str) -> Result<Option<String>> {
        let mut definitions = self.sources.iter().flat_map(|source| &source.definitions);
        let name = declared_name(symbol);
        Ok(definitions.any(|each| each.name == name && !each.is_pinned).then_some(name))
    }

    fn calls(&self, _: &Choices) -> Result<Calls> {
        let (mut calls, definitions) =
            (Calls::new(), || self.sources.iter().flat_map(|source| &source.definitions));
        let open: BTreeSet<_> =
            definitions().filter(|each| each.may_be_noinline).map(|each| &each.name).collect();
        for Definition { name, callees, .. } in definitions() {
            calls
                .entry(name.clone())
                .or_default()
                .extend(callees.iter().filter(|callee| open.contains(callee)).cloned());
        }
        Ok(calls)
    }

    fn functions(&self) -> Result<BTreeSet<String>> {
        let (owners, stock) = (self.owners()?, &self.context.contract.stock);
        let own = stock.symbols.iter().filter(|symbol| owners.contains_key(&declared_name(&symbol.name)));
        Ok(own.map(|symbol| source_name(&symbol.name).to_owned()).collect())
    }

    /// It compares linked code, since under LTO there is no other. Data is only measured, as it may hold the time.
    fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>> {
        let link = self.context.link;
        let code_of = |file: &[u8]| {
            let image = Image::read(file)?;
            let code = image
                .sections
                .iter()
                .filter(|section| section.is_code)
                .filter_map(|section| file.get(section.range.clone()?));
            Ok::<_, optgym_proto::Error>((image.bytes, Digest::of(code)))
        };
        let code = |replacement: &Replacement| code_of(&link.trial(replacement)?.read("")?);
        // Members that are taken out of their archive may be laid out in another order.
        let (stock, relinked) = (code_of(&link.stock)?, OnceLock::new());
        let is_stock = |again| {
            again == stock
                || relinked.get_or_init(|| code(&Replacement::default()).ok()).as_ref() == Some(&again)
        };
        let groups = by_flags(self.sources.iter().enumerate().map(|(at, source)| (at, source.unit)));
        let is_sound = |groups: &[super::Group<'_>]| {
            let samples: Vec<_> = groups.iter().map(|((at, _), _)| &self.sources[*at]).collect();
            let objects = in_parallel(jobs, &samples, |source| {
                Ok((source.position, vec![self.object(source, &[], |_| None)?]))
            });
            let objects = objects.into_iter().collect::<Result<_>>();
            objects
                .and_then(|objects| code(&Replacement { objects, ..Replacement::default() }))
                .is_ok_and(is_stock)
        };
        let why = "even with no tuning, compiling it from its preprocessed source gives other code than its command does";
        let failed = if is_sound(&groups) {
            Vec::new()
        } else {
            groups.chunks(1).filter(|group| !is_sound(group)).collect()
        };
        Ok(failed
            .iter()
            .flat_map(|group| &group[0].1)
            .map(|&at| (self.sources[at].position, why.to_owned()))
            .collect())
    }
}

//! From what the user said about a program to its bundle.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::{Bundle, Profile};
use optgym_proto::{Error, Result};

use super::flags::Sorted;
use super::gather::Gatherer;
use super::link::Link;
use super::{LoadOptions, paths, run};

/// Options, with the folder that their paths are relative to.
pub(super) type Layer<'a> = (&'a LoadOptions, &'a Path);

/// The one macro that tells optimising levels apart.
const SIZE_MACRO: &str = "__OPTIMIZE_SIZE__";

/// The bundle of `program` with each of `layers` laid over it in turn, the folder that is its root, and notices.
pub(super) fn bundle(mut program: Sorted, layers: &[Layer<'_>]) -> Result<(Bundle, PathBuf, Vec<String>)> {
    for (at, &(options, base)) in layers.iter().enumerate() {
        let unwanted: Vec<_> =
            layers[at + 1..].iter().flat_map(|(later, _)| later.drop_flags.clone()).collect();
        for source in &options.sources {
            program.sources.extend(paths::matches(base, source)?.into_iter().map(|path| (path, None)));
        }
        let flags = Sorted::of_user(&options.flags, base, &unwanted)?;
        let for_link = Sorted::of_user(&options.link_flags, base, &unwanted)?;
        // A word that is not known to be the linker's was still meant for it.
        let unknown = for_link.compile.into_iter().filter(|word| !for_link.link.contains(word));
        let unknown: Vec<_> = unknown.collect();
        program.compile.extend(flags.compile);
        program.link.extend(flags.link.into_iter().chain(for_link.link).chain(unknown));
        program.target = options.target.clone().or(flags.target).or(program.target);
        program.assembler_folders.extend(flags.assembler_folders);
        program.directory.get_or_insert_with(|| base.to_owned());
        program.notices.extend(flags.notices);
    }

    let mut gatherer = Gatherer::default();
    let mut seen = std::collections::BTreeSet::new();
    for (source, language) in program.sources.iter().filter(|(source, _)| seen.insert(source)) {
        let stated = language.iter().flat_map(|name| ["-x".to_owned(), name.clone()]);
        let flags: Vec<_> = program
            .compile
            .iter()
            .filter(|flag| suits(flag, source, language))
            .cloned()
            .chain(stated)
            .collect();
        gatherer.add_unit(source, &flags, &program)?;
    }
    let none = || Error::invalid_benchmark("no C, C++ or LLVM IR file is named, so there is nothing to tune");
    let first = program.sources.first().and_then(|(source, _)| source.parent()).ok_or_else(none)?;
    let link = Link::gather(&mut gatherer, &program.link, first)?;
    let reads_level = program.level.is_some() && gatherer.mentions(SIZE_MACRO);
    let (mut bundle, root) = gatherer.finish()?;
    link.finish(&mut bundle, &root)?;
    bundle.target = program.target;
    layers.iter().try_for_each(|&layer| adjust(&mut bundle, &root, layer))?;
    // The code is prepared at the profile's level, and must still be the code that the build compiles.
    let is_small = matches!(program.level.as_deref(), Some("-Os" | "-Oz"));
    if reads_level && is_small != (bundle.profile == Profile::Size) {
        let own = format!("{}{SIZE_MACRO}", if is_small { "-D" } else { "-U" });
        bundle.units.iter_mut().for_each(|unit| unit.flags.insert(0, own.clone()));
    }
    Ok((bundle, root, program.notices))
}

/// One list of flags serves a program's C and C++, and clang refuses the other language's standard.
fn suits(flag: &str, source: &Path, language: &Option<String>) -> bool {
    let is_cxx = match language.as_deref().or(source.extension().and_then(|extension| extension.to_str())) {
        Some("c") => false,
        Some("cc" | "cpp" | "cxx" | "c++") => true,
        _ => return true,
    };
    !flag.starts_with("-std=") || flag.contains("++") == is_cxx
}

/// Applies options to a dataset's bundle, whose files are its own.
pub(super) fn adjust_ready_made(bundle: &mut Bundle, (options, base): Layer<'_>) -> Result<()> {
    if !options.sources.is_empty() || !options.drop_flags.is_empty() {
        return Err(Error::invalid(
            "a dataset's benchmark takes no more sources, and none of its flags can be dropped",
        ));
    }
    bundle.units.iter_mut().for_each(|unit| unit.flags.extend_from_slice(&options.flags));
    bundle.link_flags.extend_from_slice(&options.link_flags);
    adjust(bundle, Path::new("/"), (options, base))
}

fn adjust(bundle: &mut Bundle, root: &Path, (options, base): Layer<'_>) -> Result<()> {
    bundle.profile = options.profile.unwrap_or(bundle.profile);
    bundle.target = options.target.clone().or(bundle.target.take());
    if !options.tune.is_empty() {
        let sources: Vec<_> =
            bundle.units.iter().map(|unit| root.join(unit.path().unwrap_or_default())).collect();
        bundle.units.iter_mut().for_each(|unit| unit.fixed = true);
        for name in &options.tune {
            positions(name, &sources, root, base)?.into_iter().for_each(|at| bundle.units[at].fixed = false);
        }
    }
    run::apply(bundle, &options.run, base)?;
    options.held_out.iter().try_for_each(|options| run::hold_out(bundle, options, base))
}

/// The sources that `name` means: as a path from `base`, or else as the end of one source's path.
fn positions(name: &str, sources: &[PathBuf], root: &Path, base: &Path) -> Result<Vec<usize>> {
    let those =
        |holds: &dyn Fn(&PathBuf) -> bool| (0..sources.len()).filter(|&at| holds(&sources[at])).collect();
    let named = paths::matches(base, name)?;
    let (exact, ending): (Vec<_>, Vec<_>) =
        (those(&|source| named.contains(source)), those(&|source| source.ends_with(name)));
    if !exact.is_empty() {
        return Ok(exact);
    } else if ending.len() == 1 {
        return Ok(ending);
    }
    let shown: Vec<_> =
        sources.iter().take(20).map(|source| paths::relative(root, source).display().to_string()).collect();
    let (what, shown) = (if ending.is_empty() { "none" } else { "several" }, shown.join(", "));
    Err(Error::invalid(format!("cannot tune {name}: that is {what} of the sources, which include {shown}")))
}

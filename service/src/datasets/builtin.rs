//! The programs of `benchmarks/programs`, embedded so that they work offline.

use optgym_proto::bundle::{Bundle, Profile, Run};
use optgym_proto::{ErrorKind, Result, position_by_name};

struct Embedded {
    name: &'static str,
    extension: &'static str,
    source: &'static str,
    stdout: &'static str,
}

macro_rules! embed {
    ($folder:literal: $($name:ident.$extension:ident)*) => {&[$(Embedded {
        name: stringify!($name),
        extension: stringify!($extension),
        source: embed!(@file $folder, $name, $extension),
        stdout: embed!(@file $folder, $name, out),
    }),*]};
    (@file $folder:literal, $name:ident, $extension:ident) => {
        include_str!(concat!("../../../benchmarks/", $folder, "/", stringify!($name), ".", stringify!($extension)))
    };
}

const PROGRAMS: &[Embedded] = embed!("programs":
    base64.c btree.c calc.c csv.c dijkstra.c fft.c huffman.c inventory.cpp json.c linsolve.c lz77.c maxflow.c
    nbody.c raytrace.cpp regex.c sha256.c sudoku.c vm.c
);

const LOOPS: &[Embedded] = embed!("programs/loops":
    blur.c dot.c histogram.c matmul.c minmax.c prefix.c saxpy.c stencil.c
);

fn dataset(name: &str) -> Option<(&'static [Embedded], Profile)> {
    match name {
        "builtin-v0" => Some((PROGRAMS, Profile::Size)),
        "loops-v0" => Some((LOOPS, Profile::Speed)),
        _ => None,
    }
}

/// The members of an embedded dataset, in order. Empty for any other.
pub fn builtin_names(name: &str) -> Vec<&'static str> {
    let programs = dataset(name).into_iter().flat_map(|(programs, _)| programs);
    programs.map(|program| program.name).chain(super::kernels::names(name)).collect()
}

pub(super) fn make(name: &str, member: &str) -> Option<Result<Bundle>> {
    let (programs, profile) = dataset(name)?;
    let found = position_by_name(&format!("{name} benchmark"), member, programs.iter().map(|p| p.name));
    Some(found.map_err(|error| error.with_kind(ErrorKind::BenchmarkNotFound)).map(|index| {
        let Embedded { name, extension, source, stdout } = programs[index];
        let mut bundle = Bundle::of_file(format!("{name}.{extension}"), source);
        let mut run = Run::default();
        run.expected_stdout = Some(format!("{name}.out"));
        bundle.files.insert(format!("{name}.out"), stdout.into());
        bundle.link_flags.push("-lm".into());
        bundle.profile = profile;
        bundle.run = Some(run);
        bundle
    }))
}

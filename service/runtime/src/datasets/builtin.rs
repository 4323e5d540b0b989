//! The programs of `benchmarks/programs`, embedded so that they work offline.

use optgym_proto::bundle::{Bundle, Profile, Run};
use optgym_proto::{ErrorKind, Result, position_by_name};

use super::dataset::Dataset;

pub(super) struct Programs {
    name: &'static str,
    summary: &'static str,
    profile: Profile,
    members: &'static [Embedded],
}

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
        include_str!(concat!("../../", $folder, "/", stringify!($name), ".", stringify!($extension)))
    };
}

pub(super) const PROGRAMS: Programs = Programs {
    name: "builtin-v0",
    summary: "self-checking C and C++ programs",
    profile: Profile::Size,
    members: embed!("programs":
        base64.c btree.c calc.c csv.c dijkstra.c fft.c huffman.c inventory.cpp json.c linsolve.c lz77.c maxflow.c
        nbody.c raytrace.cpp regex.c sha256.c sudoku.c vm.c
    ),
};

pub(super) const LOOPS: Programs = Programs {
    name: "loops-v0",
    summary: "self-checking loop kernels, prepared for speed",
    profile: Profile::Speed,
    members: embed!("programs/loops":
        blur.c dot.c histogram.c matmul.c minmax.c prefix.c saxpy.c stencil.c
    ),
};

impl Dataset for Programs {
    fn name(&self) -> &'static str {
        self.name
    }

    fn summary(&self) -> &'static str {
        self.summary
    }

    fn license(&self) -> &'static str {
        env!("CARGO_PKG_LICENSE")
    }

    fn provenance(&self) -> &'static str {
        "written for optgym, and part of its executable"
    }

    fn members(&self) -> Option<Vec<&'static str>> {
        Some(self.members.iter().map(|program| program.name).collect())
    }

    fn make(&self, member: &str) -> Result<Bundle> {
        let Embedded { name, extension, source, stdout } = self.members[pick(self, member)?];
        let mut bundle = Bundle::of_file(format!("{name}.{extension}"), source);
        let mut run = Run::default();
        run.expected_stdout = Some(format!("{name}.out"));
        bundle.files.insert(format!("{name}.out"), stdout.into());
        bundle.link_flags.push("-lm".into());
        bundle.profile = self.profile;
        bundle.run = Some(run);
        Ok(bundle)
    }
}

/// The position of `member` among a dataset's members.
pub fn pick(dataset: &dyn Dataset, member: &str) -> Result<usize> {
    let (what, members) = (format!("{} benchmark", dataset.name()), dataset.members().unwrap_or_default());
    position_by_name(&what, member, members.iter())
        .map_err(|error| error.with_kind(ErrorKind::BenchmarkNotFound))
}

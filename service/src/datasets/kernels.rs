//! The kernels of `benchmarks/kernels`, each with its manifest, embedded so that they work offline.

use optgym_proto::bundle::{Bundle, Profile};
use optgym_proto::{Error, ErrorKind, Result, position_by_name};
use serde::Deserialize;

use crate::kernel::Spec;

struct Embedded {
    name: &'static str,
    file: &'static str,
    source: &'static str,
    manifest: &'static str,
}

macro_rules! embed {
    ($folder:literal: $($name:ident.$extension:ident)*) => {&[$(Embedded {
        name: stringify!($name),
        file: concat!(stringify!($name), ".", stringify!($extension)),
        source: embed!(@file $folder, $name, $extension),
        manifest: embed!(@file $folder, $name, toml),
    }),*]};
    (@file $folder:literal, $name:ident, $extension:ident) => {
        include_str!(concat!("../../../benchmarks/kernels/", $folder, "/", stringify!($name), ".", stringify!($extension)))
    };
}

const DATASETS: &[(&str, &[Embedded])] = &[
    // The client lists each of these in its `OWN` too.
    ("shaders-v0", embed!("spirv": edges.comp histogram.comp matmul.comp nbody.comp scan.comp)),
    ("opencl-kernels-v0", embed!("opencl": blur.cl mandelbrot.cl matmul.cl sum.cl transpose.cl)),
    ("gpu-kernels-v0", embed!("codegen": chacha.cl gemm.cl median.cl nbody.cl options.cl)),
];

fn dataset(name: &str) -> Option<&'static [Embedded]> {
    DATASETS.iter().find(|(known, _)| *known == name).map(|(_, kernels)| *kernels)
}

pub(super) fn names(name: &str) -> impl Iterator<Item = &'static str> {
    dataset(name).into_iter().flatten().map(|kernel| kernel.name)
}

pub(super) fn make(name: &str, member: &str) -> Option<Result<Bundle>> {
    let kernels = dataset(name)?;
    let found = position_by_name(&format!("{name} benchmark"), member, kernels.iter().map(|k| k.name));
    Some(
        found
            .map_err(|error| error.with_kind(ErrorKind::BenchmarkNotFound))
            .and_then(|at| bundle(&kernels[at])),
    )
}

fn bundle(kernel: &Embedded) -> Result<Bundle> {
    #[derive(Deserialize)]
    struct Build {
        #[serde(default)]
        flags: Vec<String>,
    }
    let faulty = |why: &str| Error::new(ErrorKind::Internal, format!("{}.toml: {why}", kernel.name));
    let mut bundle = Bundle::of_file(kernel.file, kernel.source);
    bundle.units[0].flags = toml::from_str::<Build>(kernel.manifest).map_err(|e| faulty(e.message()))?.flags;
    bundle.profile = Profile::Speed;
    Spec::parse(kernel.manifest)?.store(&mut bundle, |_| Err(faulty("data files are not embedded")))?;
    Ok(bundle)
}

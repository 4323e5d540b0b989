//! The kernels of `benchmarks/kernels`, each with its manifest, embedded so that they work offline.

use optgym_proto::bundle::{Bundle, Profile};
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::datasets::{Dataset, pick};
use serde::Deserialize;

use crate::kernel::Spec;

pub(crate) struct Kernels {
    name: &'static str,
    summary: &'static str,
    members: &'static [Embedded],
}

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
        include_str!(concat!("../kernels/", $folder, "/", stringify!($name), ".", stringify!($extension)))
    };
}

pub(crate) const SHADERS: Kernels = Kernels {
    name: "shaders-v0",
    summary: "GLSL compute shaders, for spirv-v0",
    members: embed!("spirv": edges.comp histogram.comp matmul.comp nbody.comp scan.comp),
};

pub(crate) const OPENCL: Kernels = Kernels {
    name: "opencl-kernels-v0",
    summary: "OpenCL kernels with tunables, for opencl-v0",
    members: embed!("opencl": blur.cl mandelbrot.cl matmul.cl sum.cl transpose.cl),
};

pub(crate) const CODEGEN: Kernels = Kernels {
    name: "gpu-kernels-v0",
    summary: "OpenCL kernels to compile for GPUs, for gpu-codegen-v0",
    members: embed!("codegen": chacha.cl gemm.cl median.cl nbody.cl options.cl),
};

impl Dataset for Kernels {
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
        Some(self.members.iter().map(|kernel| kernel.name).collect())
    }

    fn make(&self, member: &str) -> Result<Bundle> {
        bundle(&self.members[pick(self, member)?])
    }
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

//! The private parsers of the service's crates, for the fuzzer in `fuzz/`. Each panics only if it has found a fault.

#[cfg(feature = "gpu")]
pub use optgym_gpu::fuzzing::{spirv, taichi};
#[cfg(feature = "llvm")]
pub use optgym_llvm::fuzzing::{framing, ir_lexer};
use optgym_proto::bundle::Bundle;
use optgym_runtime::Permissions;
use optgym_runtime::sources::Language;

#[cfg(feature = "gcc")]
pub fn gcc_help(bytes: &[u8]) {
    optgym_gcc::fuzz_help(&String::from_utf8_lossy(bytes));
}

pub fn bundle(bytes: &[u8]) {
    let Ok(bundle) = Bundle::decode(&bytes.to_vec().into()) else { return };
    assert_eq!(Bundle::decode(&bundle.encode()).as_ref(), Ok(&bundle));
    bundle.units.iter().for_each(|unit| drop(Language::of(&bundle, unit)));
    let _ = Permissions::default().check_bundle(&bundle);
}

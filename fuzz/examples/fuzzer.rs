//! libFuzzer on the target that `OPTGYM_FUZZ_TARGET` names.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<optgym_fuzz::Target> = LazyLock::new(|| {
    let wanted = std::env::var("OPTGYM_FUZZ_TARGET").unwrap_or_default();
    let found = optgym_fuzz::TARGETS.iter().find(|(name, _)| *name == wanted);
    found.expect("OPTGYM_FUZZ_TARGET should name a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

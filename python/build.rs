//! Gives `link-both` an `OUT_DIR` to write to, and tells it which linker it stands in for.

use std::fs;
use std::os::unix::fs::PermissionsExt;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=link-both");
    println!("cargo::rustc-env=OPTGYM_LINKER={}", std::env::var("RUSTC_LINKER").unwrap_or("cc".into()));
    // A source distribution does not keep the mode.
    if fs::metadata("link-both")?.permissions().mode() & 0o100 == 0 {
        fs::set_permissions("link-both", fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

//! Gives `link-both` an `OUT_DIR` to write to, and tells it which linker it stands in for.

fn main() {
    println!("cargo::rerun-if-changed=link-both");
    println!("cargo::rustc-env=OPTGYM_LINKER={}", std::env::var("RUSTC_LINKER").unwrap_or("cc".into()));
}

//! Compiles the schema with protox, so that building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=schema");
    let descriptors = protox::compile(["compiler_gym.proto", "optgym.proto"], ["schema"])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .btree_map(".")
        // A program then shares the buffer that it arrived in.
        .bytes(".compiler_gym.File.contents")
        .type_attribute(".optgym.DescribeEpisodesReply", "#[non_exhaustive]")
        .compile_fds(descriptors)?;
    Ok(())
}

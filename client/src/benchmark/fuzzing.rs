//! The client's private parsers, for the fuzzer in `fuzz/`. Each panics only if it has found a fault.

use std::path::Path;

use optgym_proto::Program;
use optgym_proto::bundle::Bundle;
use optgym_proto::wire::Address;
use optgym_service::kernel::Spec;

use super::name::Name;
use super::{assembly, includes, manifest};
use crate::text;

/// Making more data than this would only slow the fuzzer.
const SMALL_COUNT: i64 = 4096;

/// A manifest, and the launch of its kernel.
pub fn manifest(bytes: &[u8]) {
    let Ok((options, Some(spec))) = text::decode(bytes).and_then(|text| manifest::parse(&text)) else {
        return;
    };
    let mut bundle = Bundle::of_file("a.cl", "");
    bundle.units[0].flags = options.flags;
    if spec.store(&mut bundle, |name| Ok(name.as_bytes().to_vec().into())).is_err() {
        return;
    }
    let stored = Spec::of(&bundle).expect("what was stored can be read").expect("it was stored");
    let variables = stored.variables(&bundle);
    let mut counts = stored.args.iter().filter_map(|arg| arg.count.as_ref()?.evaluate(&variables).ok());
    if counts.all(|count| count <= SMALL_COUNT) {
        stored.launch(&bundle, &variables).expect("what was stored can be launched");
    }
}

/// The name of a benchmark, a URI, an address, a command line and a source's includes.
pub fn names(bytes: &[u8]) {
    includes::names(bytes);
    includes::redirect(bytes, |name, _| Some(name.to_owned()));
    assembly::names(bytes);
    let name = String::from_utf8_lossy(bytes);
    if let Name::Uri(uri) = Name::parse(&name, Path::new("/nonexistent"))
        && let Some((dataset, member)) = uri.split_once('/')
        && let Ok(seed) = optgym_service::datasets::seed(dataset, member)
    {
        assert_eq!(seed.to_string(), member);
    }
    assert!(name.contains(Program::named(&*name).name()));
    if let Ok(address) = name.parse::<Address>() {
        assert_eq!(address.to_string().parse(), Ok(address));
    }
    let _ = text::words(&name);
}

//! What a dataset is, and how its benchmarks are named.

use std::time::Duration;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind, Result};

/// How long a tool may take to generate one benchmark.
pub const GENERATOR_TIME: Duration = Duration::from_secs(120);

/// Benchmarks that are part of the executable, or that a tool generates. Each is called `NAME/MEMBER`.
pub trait Dataset: Send + Sync {
    /// Its name, which ends in a version, as `builtin-v0` does.
    fn name(&self) -> &'static str;

    /// What it holds, in a line.
    fn summary(&self) -> &'static str;

    /// The licence of its programs, or of their generator.
    fn license(&self) -> &'static str;

    /// Where its programs come from.
    fn provenance(&self) -> &'static str;

    /// Its members, in a fixed order. `None` for a generator, which has one for each [`seed`].
    fn members(&self) -> Option<Vec<&'static str>>;

    /// Makes a member. The error for one that it lacks is `BenchmarkNotFound`.
    fn make(&self, member: &str) -> Result<Bundle>;

    /// Whether what it makes must suit the compiler that will read it, so that a client leaves that to the service.
    fn depends_on_compiler(&self) -> bool {
        false
    }
}

/// A name's dataset and member. CompilerGym writes the names of generated benchmarks with a scheme of their own.
pub fn split(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("generator://").unwrap_or(name).split_once('/')
}

/// The seed that `member` of a generated dataset stands for. Each seed has only one spelling.
pub fn seed(dataset: &str, member: &str) -> Result<u32> {
    member.parse().ok().filter(|seed: &u32| seed.to_string() == member).ok_or_else(|| {
        let message =
            format!("{dataset} takes a seed from 0 to {}, such as {dataset}/7, not {member:?}", u32::MAX);
        Error::new(ErrorKind::BenchmarkNotFound, message)
    })
}

//! `CpuInfo`: the service's processor and its caches, as Linux describes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use optgym_proto::{ObservationSpace, Opaque, Result, Space, Value};
use serde_json::json;

use super::Cursor;

const FORMAT: &str = "json://";

pub(super) fn info_space() -> ObservationSpace {
    ObservationSpace::new("CpuInfo", Space::Opaque(FORMAT.into()), Opaque::new(FORMAT, "{}"))
        .platform_dependent()
}

pub(super) fn info(_: &mut Cursor) -> Result<Value> {
    static INFO: LazyLock<String> = LazyLock::new(describe);
    Ok(Opaque::new(FORMAT, INFO.as_str()).into())
}

fn describe() -> String {
    let cpus = numbered(Path::new("/sys/devices/system/cpu"), "cpu");
    let cores: BTreeSet<_> =
        cpus.iter().filter_map(|cpu| read(cpu, "topology/thread_siblings_list")).collect();
    let cores = if cores.is_empty() { optgym_runtime::cores() } else { cores.len() };
    let mut info = json!({ "name": model_name().unwrap_or_default(), "cores_count": cores });

    let caches: Vec<_> =
        cpus.iter().flat_map(|cpu| numbered(&cpu.join("cache"), "index")).filter_map(cache).collect();
    for name in ["l1i", "l1d", "l2", "l3", "l4"] {
        // A cache is listed under each processor that shares it.
        let sizes: BTreeMap<_, _> = caches
            .iter()
            .filter(|cache| cache.name == name)
            .map(|cache| (&cache.sharers, cache.bytes))
            .collect();
        info[format!("{name}_cache_count")] = sizes.len().into();
        info[format!("{name}_cache_size")] = sizes.into_values().next().unwrap_or(-1).into();
    }
    info.to_string()
}

struct CpuCache {
    name: String,
    sharers: String,
    bytes: i64,
}

fn cache(folder: PathBuf) -> Option<CpuCache> {
    let name = match (read(&folder, "level")?.as_str(), read(&folder, "type")?.as_str()) {
        ("1", "Instruction") => "l1i".to_owned(),
        ("1", _) => "l1d".to_owned(),
        (level, _) => format!("l{level}"),
    };
    let kibibytes: i64 = read(&folder, "size")?.strip_suffix('K')?.parse().ok()?;
    Some(CpuCache { name, sharers: read(&folder, "shared_cpu_list")?, bytes: kibibytes << 10 })
}

fn model_name() -> Option<String> {
    let text = read(Path::new("/proc"), "cpuinfo")?;
    text.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned()))
}

/// `stem0`, `stem1` and so on, for as long as `folder` has them.
fn numbered(folder: &Path, stem: &str) -> Vec<PathBuf> {
    (0..).map(|number| folder.join(format!("{stem}{number}"))).take_while(|path| path.exists()).collect()
}

fn read(folder: &Path, name: &str) -> Option<String> {
    fs::read_to_string(folder.join(name)).ok().map(|text| text.trim().to_owned())
}

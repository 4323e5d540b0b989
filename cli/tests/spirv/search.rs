//! Searching in spite of a pass that miscompiles, and reducing what it does.

use serde_json::json;

use super::results::hashes_rightly;
use super::*;

/// Searches `hash.comp`, and checks the result against Rust. Returns the result, and whether it beats `-Os` with
/// the debug names stripped too.
fn search_hash(folder: &Folder, args: &[&str]) -> (Json, bool) {
    let search = ["search", "hash.comp", "--output=best.spv", "--save=best.json"];
    let result = folder.json(&[&search, args, &ON_CPU].concat());
    assert!(result["validated"] == true && hashes_rightly(spirv(), &folder.join("best.spv")), "{result}");
    stock(folder, "spirv-opt -Os --strip-debug hash.spv -o stock.spv");
    let [best, stripped] = ["best.spv", "stock.spv"].map(|name| bytes(folder.join(name)).len());
    assert_eq!(result["best"], best);
    (result, best < stripped)
}

#[test]
fn a_size_search_rejects_wrong_shaders_and_still_beats_the_stock_pipeline() {
    let folder = Folder::new();
    compile_hash(&folder);
    // The trap is real: this is valid, far smaller, and wrong.
    stock(&folder, &format!("spirv-opt {MISCOMPILING} -Os --strip-debug hash.spv -o trap.spv"));
    stock(&folder, "spirv-val trap.spv");
    assert!(!hashes_rightly(spirv(), &folder.join("trap.spv")));

    let (result, beats_stock) = search_hash(&folder, &["--steps=300", "--seed=0"]);
    assert!(beats_stock, "{result}");
    // Among so few actions it is sure to meet the trap.
    let few = format!("--only-actions={MISCOMPILING},-Os,--strip-debug");
    let (result, _) = search_hash(&folder, &["--steps=60", "--seed=0", &few]);
    assert!(result["rejected"].as_u64() > Some(0), "{result}");
    assert!(result["best"].as_u64().unwrap() as usize > bytes(folder.join("trap.spv")).len());
    assert_eq!(folder.json(&["replay", "best.json"])["validated"], true);

    // What it rejected is saved, and comes down to the one pass.
    let reduced = stdout(&mut folder.optgym(&["reduce", "--time=0", "--json"]));
    let first: Json = serde_json::from_str(reduced.lines().next().unwrap()).unwrap();
    assert_eq!(first["actions"], json!([MISCOMPILING]));
}

#[test]
#[ignore = "long"]
fn no_strategy_or_seed_reports_a_wrong_shader() {
    let folder = Folder::new();
    compile_hash(&folder);
    for (seed, strategy) in ["auto", "random", "greedy", "genetic"].iter().cycle().take(8).enumerate() {
        search_hash(&folder, &["--steps=300", &format!("--seed={seed}"), &format!("--strategy={strategy}")]);
    }
}

#[test]
fn a_search_for_speed_validates_its_best() {
    let folder = Folder::new();
    let result = folder
        .json(&[&["search", "shaders-v0/edges", "--objective=runtime", "--steps=4"], &ON_CPU[..]].concat());
    assert!(result["validated"] == true && result["baseline_name"] == "-O", "{result}");
}

#[test]
fn an_endless_loop_and_the_wrong_output_that_it_becomes_are_one_failure() {
    // With this limit, as on a GPU, the loop is found before there is any output to compare.
    let (folder, hash) = (Folder::new(), fixture("hash.comp"));
    let reduce = ["reduce", hash.to_str().unwrap(), "--time=0", "--option=max_iterations=1000"];
    let report =
        folder.json(&[&reduce[..], &[&format!("--action={MISCOMPILING}"), "--action=-Os"], &ON_CPU].concat());
    assert_eq!(report["actions"], json!([MISCOMPILING]));
}

/// Reduces a miscompile among other actions, and returns the shader's size before and after.
fn reduce_hash(benchmark: &Path, limit: &str) -> [usize; 2] {
    let folder = Folder::new();
    let actions =
        ["ccp", "strip-debug", MISCOMPILING, "merge-blocks", "-Os"].map(|name| format!("--action={name}"));
    let args = ["reduce", benchmark.to_str().unwrap(), limit].into_iter().chain(ON_CPU);
    let report = folder.json(&args.chain(actions.iter().map(String::as_str)).collect::<Vec<_>>());
    assert_eq!((&report["symptom"], &report["actions"]), (&json!("wrong_output"), &json!([MISCOMPILING])));
    let stage = &report["stages"][1];
    assert!(
        stage["name"] == "spirv-reduce"
            && stage["after"] == bytes(folder.join("reduced/program/reduced.spv")).len()
    );

    let reproduce = || {
        Command::new("sh")
            .arg(folder.join("reduced/reproduce.sh"))
            .env("OPTGYM", env!("CARGO_BIN_EXE_optgym"))
            .output()
            .unwrap()
    };
    let shown = reproduce();
    assert!(
        shown.status.code() == Some(1) && String::from_utf8_lossy(&shown.stdout).contains("differ"),
        "{shown:?}"
    );
    // The smaller shader is a sound one: its loops end, and without the pass it is right.
    folder.write("reduced/reproduce.sh", folder.read("reduced/reproduce.sh").replace(MISCOMPILING, "-O"));
    assert!(reproduce().status.success());
    assert!(folder.read("reduced/program/unoptimised.json").contains(r#""outcome":"pass""#));
    ["before", "after"].map(|key| stage[key].as_u64().unwrap() as usize)
}

#[test]
fn a_miscompile_is_reduced_to_its_pass_and_a_smaller_shader() {
    let folder = Folder::new();
    let kernel = "global = [64]\nargs = [{ name = 'v', type = 'uint', count = 64 }]";
    let [before, after] = reduce_hash(&manifest(&folder, &fixture("hash.comp"), kernel), "--tries=8");
    assert!(after < before, "{after} of {before}");
}

#[test]
#[ignore = "long"]
fn spirv_reduce_takes_away_most_of_the_shader() {
    let [before, after] = reduce_hash(&fixture("hash.comp"), "--time=10m");
    assert!(after < before / 2, "{after} of {before}");
}

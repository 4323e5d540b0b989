use optgym::Policy;

use super::*;

#[test]
fn evaluate_reports_a_policys_own_figure_even_where_that_is_worse() {
    let folder = Folder::new();
    folder.write("calls.c", CALLS);
    folder.write("all.json", rule("callee_users", -1.0).to_string());
    folder.write("default.json", rule("default_action", 0.5).to_string());
    let evaluate = |policy| folder.json(&["evaluate", "calls.c", "--policy", policy, "--save", "r.json"]);
    let (same, worse) = (evaluate("default.json"), evaluate("all.json"));
    assert_eq!(same["best"], same["baseline"]);
    assert!(worse["best"].as_i64() > worse["baseline"].as_i64() && worse["validated"] == true, "{worse}");
    assert_eq!(folder.json(&["replay", "r.json"])["same_figure"], true);
}

#[test]
fn the_builtin_policy_beats_stock_on_programs_that_it_was_not_trained_on() {
    let folder = Folder::new();
    let names =
        ["json", "calc", "regex", "vm", "inventory", "raytrace"].map(|name| format!("builtin-v0/{name}"));
    let mut evaluate = folder.optgym(&["evaluate", "--policy", "builtin", "--json", "--csv", "all.csv"]);
    let lines = stdout(evaluate.args(&names));
    let results: Vec<Json> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let total = |key: &str| results.iter().map(|result| result[key].as_f64().unwrap()).sum::<f64>();
    assert!(
        total("best") < 0.99 * total("baseline") && results.iter().all(|result| result["validated"] == true)
    );
    assert_eq!(folder.read("all.csv").lines().count(), 1 + names.len());
}

#[test]
fn a_policy_that_is_damaged_or_is_for_other_features_is_refused_by_name() {
    let (folder, builtin) = (Folder::new(), Policy::load("builtin").unwrap().to_json());
    let mut for_passes = rule("callee_users", 0.0);
    for_passes["env"] = json!("llvm-v0");
    for (contents, expected) in [
        (builtin[..builtin.len() / 2].to_owned(), "not a policy"),
        (builtin.replace("signed_log", "none"), "does not have its checksum"),
        (
            rule("calee_users", 0.0).to_string(),
            "unknown feature \"calee_users\"; the nearest are callee_users",
        ),
        (rule("features", 0.0).to_string(), "its first layer takes 1"),
        (rule("caller", 0.0).to_string(), "not a fixed count of numbers"),
        (for_passes.to_string(), "it is for llvm-v0, not inline-v0"),
    ] {
        folder.write("my policy.json", contents);
        let args = ["evaluate", "builtin-v0/json", "--env", "inline-v0", "--policy", "my policy.json"];
        let said = refusal(&mut folder.optgym(&args));
        assert!(said.contains("my policy.json: ") && said.contains(expected), "{said}");
    }
}

#[test]
fn a_policy_scores_each_candidate_or_picks_passes() {
    let actions: Vec<_> = (0..32).map(|at| format!("evict-{at}")).chain(["self".into()]).collect();
    let lightest = json!({
        "format_version": 1, "env": "regalloc-v0", "observation": "features_dict", "features": ["use_def_density"],
        "actions": actions, "per_action": true, "layers": [{ "weights": [[-1]], "bias": [0] }],
    });
    let policy = Policy::from_json("lightest", lightest.to_string().as_bytes()).unwrap();
    let mut env = started(optgym::make("regalloc-v0"), "builtin-v0/base64");
    play(&mut env, |env| {
        let (mask, action) = (env.action_mask().unwrap().unwrap(), policy.act(env).unwrap());
        let weights = env.observe("features_dict").unwrap().to_json()["use_def_density"].take();
        let weight = |at: usize| weights[at].as_f64().unwrap();
        let chosen = i64::try_from(action.clone()).unwrap() as usize;
        assert!(mask[chosen] && (0..33).all(|other| !mask[other] || weight(other) >= weight(chosen)));
        action
    });

    // It takes `-sroa` while there are many instructions.
    let mut passes = json!({
        "format_version": 1, "env": "llvm-v0", "features": ["IrInstructionCount"], "actions": ["-sroa", "-dce"],
        "layers": [{ "weights": [[1], [0]], "bias": [0, 0] }],
    });
    let mut env = started(llvm(), "builtin-v0/base64");
    passes["layers"][0]["bias"][1] = json!(env.observe_as::<i64>("IrInstructionCount").unwrap() - 1);
    let policy = |json: &Json| Policy::from_json("passes", json.to_string().as_bytes()).unwrap();
    assert!(policy(&passes).play(&mut env).unwrap_err().message().contains("needs max_steps"));
    passes["max_steps"] = json!(2);
    policy(&passes).play(&mut env).unwrap();
    assert_eq!(optgym::search::SearchResult::of_episode(&mut env, None).unwrap().actions, ["-sroa", "-dce"]);
}

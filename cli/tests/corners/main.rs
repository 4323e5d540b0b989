//! Self-checking programs on the corners of C, GNU C and C++. Each is tuned on one input, and then linked by stock
//! tools and checked on others.

mod corner;
mod decisions;
#[path = "../support/mod.rs"]
mod support;
mod tuning;

use std::collections::BTreeMap;
use std::sync::Mutex;

use corner::Corner;
use optgym::search::{Budget, Search};
use optgym::{CompilerEnv, Env, EnvBuilder, ErrorKind};
use support::*;

/// Stands for the names of all the module's functions, after an `@`.
const ALL: &str = "@*";

/// Runs `work` on each program, on all cores, and gathers the faults that it finds.
fn faults(
    names: Vec<String>,
    work: impl Fn(&mut Corner) -> Vec<String> + Sync,
) -> BTreeMap<String, Vec<String>> {
    let (waiting, found) = (Mutex::new(names.into_iter()), Mutex::new(BTreeMap::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(name) = next() {
                    let faults = work(&mut Corner::new(&name));
                    found.lock().unwrap().extend((!faults.is_empty()).then_some((name, faults)));
                }
            });
        }
    });
    found.into_inner().unwrap()
}

#[track_caller]
fn assert_none(faults: BTreeMap<String, Vec<String>>) {
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Objects are made as the program's own flags say.
fn builder() -> EnvBuilder {
    llvm().option("codegen", "build")
}

/// What goes wrong in each episode.
fn play(builder: EnvBuilder, corner: &mut Corner, episodes: &[Vec<&str>]) -> Vec<String> {
    let mut env = started(builder, corner.benchmark());
    let counts = env.observe("FunctionInstructionCounts").unwrap().to_json();
    let functions = counts.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(",");
    let mut fault = |episode: &Vec<&str>| {
        env.reset().unwrap();
        for name in episode {
            match env.step(name.replace(ALL, &format!("@{functions}")).as_str()) {
                // A step that is refused leaves the state as it was, and the episode goes on.
                Err(error) if error.kind() == ErrorKind::Crashed => {
                    eprintln!("{} {name}: {error}", corner.name)
                }
                step => drop(step.unwrap_or_else(|error| panic!("{} {episode:?}: {error}", corner.name))),
            }
        }
        let why = check(&mut env, corner).err()?;
        // An episode that stops short may call what the stock build has folded away, and is reported as such.
        let is_reported = why.contains("undefined symbol")
            && env.observe_as::<Vec<String>>("NewSymbols").unwrap().iter().any(|name| why.contains(name));
        (!is_reported).then(|| format!("{}: {why}", episode.join(" ")))
    };
    episodes.iter().filter_map(&mut fault).collect()
}

fn check(env: &mut CompilerEnv, corner: &mut Corner) -> Result<(), String> {
    corner.check(env.observe_as("Object").map_err(|error| error.to_string())?)
}

fn search(corner: &mut Corner, objective: &str, seed: u64, steps: u64) -> Option<String> {
    let (mut search, mut env) = (Search::default(), builder().build().unwrap());
    (search.objective, search.budget) = (Some(objective.into()), Budget::Steps(steps));
    (search.seed, search.jobs, search.experimental) = (seed, Some(1), true);
    let result =
        search.run(&mut env, &corner.benchmark(), |_| {}).unwrap_or_else(|e| panic!("{}: {e}", corner.name));
    let why = match check(&mut env, corner) {
        Ok(()) if result.validated == corner.can_be_validated() => return None,
        Ok(()) => format!("not validated: {:?}", result.not_validated_because),
        Err(why) => why,
    };
    Some(format!("{objective}, seed {seed}, {}: {why}", result.actions.join(" ")))
}

/// The episodes in which the passes that move code have most to do.
fn tempting_episodes() -> Vec<Vec<&'static str>> {
    vec![
        vec!["-sroa", "-iroutliner", "-instcombine", "-gvn"],
        vec!["-sroa@*", "-functionattrs", "-globalopt", "-mergefunc", "-frame-pointer"],
        vec!["-sroa", "-always-inline@*", "-globaldce", "-instcombine", "-dse", "-loop-deletion"],
    ]
}

#[test]
fn the_passes_that_move_code_leave_every_program_right() {
    assert!(corner::names().len() >= 60);
    assert_none(faults(corner::names(), |corner| play(builder(), corner, &tempting_episodes())));
}

#[test]
fn without_pins_the_same_passes_break_programs_of_each_kind() {
    let broken = [
        "always-inline-return-address.c",
        "builtin-setjmp.c",
        "default-interposition.c",
        "fortify-source.c",
        "optnone-delay.c",
        "own-address.c",
        "riscv-interrupt.c",
        "semantic-interposition.c",
        "target-portable.c",
    ];
    let found = faults(broken.map(String::from).into(), play_without_pins);
    assert_eq!(Vec::from_iter(found.keys()), broken, "{found:#?}");
}

/// `PassesAll` is raw, and so are the actions that are added to it.
fn play_without_pins(corner: &mut Corner) -> Vec<String> {
    let raw = builder().action_space("PassesAll").option("action.outline", "iroutliner");
    let raw = raw.option("action.forget-optnone", "-passes=forceattrs -force-remove-attribute=optnone");
    let unguarded = |episode: Vec<&'static str>| {
        let kept = episode.into_iter().filter(|&name| name != "-frame-pointer");
        ["forget-optnone"]
            .into_iter()
            .chain(kept.map(|name| if name == "-iroutliner" { "outline" } else { name }))
    };
    let episodes: Vec<_> =
        tempting_episodes().into_iter().map(|episode| unguarded(episode).collect()).collect();
    play(raw, corner, &episodes)
}

#[test]
fn short_searches_leave_programs_right() {
    let some = corner::names().into_iter().step_by(12).collect();
    assert_none(faults(some, |corner| Vec::from_iter(search(corner, "IrInstructionCount", 0, 150))));
}

#[test]
#[ignore = "long"]
fn without_pins_many_programs_break() {
    let found = faults(corner::names(), play_without_pins);
    eprintln!("{found:#?}");
    assert!(found.len() >= 25, "{found:#?}");
}

#[test]
#[ignore = "long"]
fn every_action_leaves_every_program_right() {
    let names = llvm().build().unwrap().action_space().space.names().unwrap().to_vec();
    let mut episodes = vec![vec![], vec!["-always-inline@*"], vec!["-Oz", "-always-inline@*", "-Oz"]];
    for name in &names {
        episodes.extend([
            vec![&**name],
            vec!["-sroa", "-functionattrs", "-globalopt", name, "-function-simplification-Oz"],
        ]);
    }
    assert_none(faults(corner::names(), |corner| play(builder(), corner, &episodes)));
}

#[test]
#[ignore = "long"]
fn seeded_searches_leave_every_program_right() {
    assert_none(faults(corner::names(), |corner| {
        let searches =
            [("IrInstructionCount", 1, 400), ("IrInstructionCount", 2, 400), ("ObjectTextSizeBytes", 3, 40)];
        searches
            .into_iter()
            .filter_map(|(objective, seed, steps)| search(corner, objective, seed, steps))
            .collect()
    }));
}

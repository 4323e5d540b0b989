//! `examples/outside_strategy.rs`, from the library and from its own command line. There is no test harness, so
//! that this program can be that command when it is given a subcommand.

#[path = "../../examples/outside_strategy.rs"]
mod example;
mod support;

use std::process::{Command, ExitCode};

use optgym::Benchmark;
use optgym::search::{Budget, Search, SearchResult};
use support::{Folder, stderr, stdout};

const FOO: &str = "example-v0/foo";

fn main() -> ExitCode {
    optgym::run_helper_if_asked();
    if std::env::args().nth(1).is_some_and(|word| word == "search")
        && std::env::args().any(|word| word == FOO)
    {
        return example::main();
    }
    let folder = Folder::new();
    let command = |args: &[&str]| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["search", FOO, "--env=example-v0", "--steps=500", "--save=r.json"]).args(args);
        command.current_dir(folder.path()).env("OPTGYM_CACHE", folder.join("cache"));
        command
    };

    stdout(&mut command(&["--strategy=annealing", "--jobs=3"]));
    let saved = SearchResult::load_all(folder.join("r.json")).unwrap().remove(0);
    assert_eq!(
        (&*saved.strategy, saved.initial, saved.best, saved.validated),
        ("annealing", 15.0, 5.0, true)
    );
    // The stock command has never heard of the strategy, and does not need to.
    assert_eq!(folder.json(&["replay", "r.json"])["same_figure"], true);

    let other = command(&["--resume"]).output().unwrap();
    assert!(stderr(&other).contains("cannot resume"), "{}", stderr(&other));
    let unknown = command(&["--strategy=anneal"]).output().unwrap();
    assert!(
        unknown.status.code() == Some(2) && stderr(&unknown).contains("suffix, annealing"),
        "{}",
        stderr(&unknown)
    );

    let mut search = Search::default();
    (search.custom, search.budget, search.jobs) = (Some(example::annealing()), Budget::Steps(500), Some(1));
    let mut env = optgym::make("example-v0").build().unwrap();
    let result = search.run(&mut env, &Benchmark::load(FOO).unwrap(), |_| ()).unwrap();
    let steps_to_each_best =
        |result: &SearchResult| Vec::from_iter(result.curve.iter().map(|point| point[1]));
    assert_eq!((&result.actions, steps_to_each_best(&result)), (&saved.actions, steps_to_each_best(&saved)));

    assert!(search.set_strategy("annealing").is_err());
    example::annealing().register().unwrap();
    assert!(example::annealing().register().is_err());
    search.set_strategy("greedy").unwrap();
    assert!(search.custom.is_none() && search.strategy.name() == "greedy");
    println!("the outside strategy works");
    ExitCode::SUCCESS
}

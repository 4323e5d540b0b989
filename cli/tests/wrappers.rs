//! The wrappers: over LLVM where rewards matter, and over a fake compiler for the ways in which episodes end.

mod support;

use std::path::Path;

use optgym::wrappers::*;
use optgym::{Benchmark, CompilerEnv, Env, EnvBuilder, ErrorKind, LoadOptions, Query, Value, Verdict};
use serde_json::json;
use support::counter::{benchmark, counter};
use support::*;

fn counting() -> CompilerEnv {
    EnvBuilder::from_service(counter()).reward("value").benchmark(benchmark()).build().unwrap()
}

fn reset<E: Env>(mut env: E) -> E {
    env.reset().unwrap();
    env
}

fn names(env: &impl Env) -> Vec<String> {
    env.action_space().space.names().unwrap().to_vec()
}

fn logged(env: impl Env, path: &Path) -> TrajectoryLog<impl Env> {
    reset(TrajectoryLog::new(env, path, Query::default().observe("value").reward("value")).unwrap())
}

fn read(path: &Path) -> Vec<Trajectory> {
    TrajectoryReader::open(path).unwrap().trajectories().unwrap().map(Result::unwrap).collect()
}

fn actions(trajectory: &Trajectory) -> String {
    trajectory.steps.iter().flat_map(|step| step.actions.clone()).collect::<Vec<_>>().join(" ")
}

#[test]
fn no_wrapper_changes_a_reward() {
    const REWARD: &str = "IrInstructionCountOz";
    const OTHER: &str = "IrInstructionCount";
    let (folder, program) = (Folder::new(), Benchmark::load("builtin-v0/sudoku").unwrap());
    let plain = || llvm().observation("Autophase").reward(REWARD).benchmark(&program).build().unwrap();
    let record = Query::default().observe("InstCount").reward(REWARD).reward(OTHER);
    let reversed: Vec<_> = names(&plain()).into_iter().rev().collect();
    type Wrap<'a> = &'a dyn Fn(Box<dyn Env>) -> Box<dyn Env>;
    let wrappers: [Wrap<'_>; 6] = [
        &|env| Box::new(ActionSubset::only(env, &reversed).unwrap()),
        &|env| Box::new(BenchmarkCycle::new(env, [program.clone()]).unwrap()),
        &|env| Box::new(ActionHistogram::new(env).unwrap()),
        &|env| Box::new(StepLimit::new(env, 12)),
        &|env| Box::new(ValidateAtEnd::new(env)),
        &|env| Box::new(TrajectoryLog::new(env, folder.join("log.db"), record.clone()).unwrap()),
    ];
    // Half way, the episode moves to a fork. A second reward is collected only at the end.
    let play = |env: Box<dyn Env>, episode: &[String]| {
        let (mut env, mut rewards) = (reset(env), Vec::new());
        for (at, name) in episode.iter().enumerate() {
            env = if at == 6 { env.fork().unwrap() } else { env };
            rewards.push(env.step(name.as_str()).unwrap().reward);
        }
        assert!((rewards.iter().sum::<f64>() - env.score(REWARD).unwrap().value).abs() < 1e-9);
        (rewards, env.reward(OTHER).unwrap())
    };
    for seed in 0..3 {
        let env = plain();
        let random =
            random_actions(&env, seed, 11).into_iter().map(|action| env.action_space().name_of(&action));
        let episode: Vec<_> = ["-sroa".into()].into_iter().chain(random).collect();
        let expected = play(Box::new(env), &episode);
        assert!(expected.1 != 0.0);
        for (at, wrap) in wrappers.iter().enumerate() {
            assert_eq!(play(wrap(Box::new(plain())), &episode), expected, "wrapper {at}, seed {seed}");
        }
        let all = wrappers.iter().fold(Box::new(plain()) as Box<dyn Env>, |env, wrap| wrap(env));
        assert_eq!(play(all, &episode), expected, "all wrappers, seed {seed}");

        let last = read(&folder.join("log.db")).pop().unwrap();
        assert_eq!(actions(&last), episode.join(" "));
        assert_eq!(last.steps[1..].iter().map(|step| step.rewards[REWARD]).collect::<Vec<_>>(), expected.0);
        assert_eq!(last.steps[12].verdict, Some(Verdict::Passed));
        let again = Benchmark::load_with(&last.info.benchmark, &last.info.benchmark_options).unwrap();
        assert_eq!(again.digest().to_string(), last.info.benchmark_digest);
    }
}

#[test]
fn a_fork_has_as_many_steps_left_as_its_parent() {
    let mut env = reset(StepLimit::new(counting(), 10));
    env.multistep(["up", "up"]).unwrap();
    env.step("fail").unwrap_err();
    env.step("up").unwrap();
    let (fork, mut parent) = (env.fork().unwrap(), Box::new(env) as Box<dyn Env>);
    let steps_left = |env: &mut Box<dyn Env>| (1..20).find(|_| env.step("up").unwrap().truncated);
    assert_eq!((steps_left(&mut parent), steps_left(&mut { fork })), (Some(7), Some(7)));
    assert_eq!(steps_left(&mut reset(parent)), Some(10));

    let ends =
        |action| reset(StepLimit::new(counting(), 1)).step(action).map(|s| (s.terminated, s.truncated));
    assert_eq!((ends("up"), ends("end")), (Ok((false, true)), Ok((true, false))));
}

#[test]
fn a_subset_renumbers_actions_and_follows_a_changing_space() {
    let mut env = reset(ActionSubset::only(counting(), ["narrow", "down", "down", "cheat"]).unwrap());
    assert_eq!(names(&env), ["narrow", "down", "cheat"]);
    assert_eq!(env.step(1).unwrap().reward, 1.0);
    for outside in [Value::from(3), (-1).into(), "up".into(), 1.0.into()] {
        assert_eq!(env.multistep([1.into(), outside]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    assert_eq!(env.observe_as("value"), Ok(-1_i64));
    env.step(0).unwrap();
    assert_eq!(names(&env.fork().unwrap()), ["down"]);
    assert_eq!(names(&reset(env)).len(), 3);

    assert_eq!(names(&ActionSubset::without(counting(), &counter::ACTIONS[1..6]).unwrap()), ["up", "end"]);
    assert!(ActionSubset::without(counting(), ["dwon"]).unwrap_err().message().contains("dwon"));
    assert!(ActionSubset::without(counting(), counter::ACTIONS).is_err());
}

#[test]
fn a_search_of_a_subset_replays_without_it() {
    let folder = Folder::new();
    let subset = ["--only-actions", "-sroa,gvn,simplifycfg", "--without-actions=gvn"];
    let search = ["search", "builtin-v0/sudoku", "--steps=20", "--save=r.json"];
    let result = folder.json(&[&search[..], &subset].concat());
    let found = result["actions"].as_array().unwrap();
    let mut passes = found.iter().map(|name| name.as_str().unwrap().split('@').next().unwrap());
    assert!(!found.is_empty() && passes.all(|name| name == "-sroa" || name == "-simplifycfg"), "{result}");
    assert_eq!(folder.json(&["replay", "r.json"])["same_figure"], true);
    let refused =
        folder.optgym(&["run", "builtin-v0/sudoku", "--action=-gvn"]).args(subset).output().unwrap();
    assert!(stderr(&refused).contains("the choices are -sroa, -simplifycfg"), "{}", stderr(&refused));
}

#[test]
fn benchmarks_take_turns_and_are_loaded_when_theirs_comes() {
    let folder = Folder::new();
    let turns = |env: &mut dyn Env, count| -> String {
        let mut turn = |_| match env.reset() {
            Ok(_) => env.base().benchmark().unwrap().name().chars().nth_back(2).unwrap(),
            Err(_) => '!',
        };
        (0..count).map(&mut turn).collect()
    };
    let paths = ["a.c", "b.c", "c.c", "d.c", "e.c"].map(|name| folder.write(name, name));
    let mut env = BenchmarkCycle::new(counting(), [&paths[..2], &[folder.join("x.c")]].concat()).unwrap();
    assert_eq!(turns(&mut env, 4), "ab!a");
    env.reset_to(&paths[4]).unwrap();
    folder.write("x.c", "");
    assert_eq!((turns(&mut *env.fork().unwrap(), 3), turns(&mut env, 3)), ("bxa".into(), "bxa".into()));

    let shuffled = |seed| {
        let cycle = BenchmarkCycle::over(counting(), folder.path(), &LoadOptions::default()).unwrap();
        turns(&mut cycle.shuffled(seed), 12)
    };
    let order = shuffled(1);
    assert!(order == shuffled(1) && order != shuffled(2) && order[..6] != order[6..], "{order}");
    assert!("abcdex".chars().all(|name| order[..6].contains(name) && order[6..].contains(name)), "{order}");
    assert!(BenchmarkCycle::new(counting(), Vec::<String>::new()).is_err());
}

#[test]
fn the_histogram_follows_the_observation() {
    let observing =
        |name| EnvBuilder::from_service(counter()).observation(name).benchmark(benchmark()).build();
    let subset = ActionSubset::only(observing("value").unwrap(), ["up", "down", "fail"]).unwrap();
    let mut env = ActionHistogram::new(subset).unwrap();
    assert_eq!(env.reset(), Ok(vec![0_i64; 4].into()));
    env.multistep(["up", "fail"]).unwrap_err();
    assert_eq!(env.multistep(["up", "down", "up"]).unwrap().observation, vec![1_i64, 2, 1, 0].into());
    assert_eq!(env.fork().unwrap().step("down").unwrap().observation, vec![0_i64, 2, 2, 0].into());
    assert_eq!(env.counts(), [2, 1, 0]);
    assert_eq!(reset(env).counts(), [0; 3]);
    let beside_a_dict =
        ActionHistogram::new(observing("verdict").unwrap()).unwrap().reset().unwrap().to_json();
    assert!(
        beside_a_dict["status"].is_string() && beside_a_dict["action_histogram"][0] == 0,
        "{beside_a_dict}"
    );
}

#[test]
fn the_last_step_carries_the_verdict() {
    let mut env = reset(ValidateAtEnd::new(StepLimit::new(counting(), 2)));
    assert_eq!(env.fork().unwrap().step("end").unwrap().verdict, Some(Verdict::Passed));
    assert_eq!(env.step("cheat").unwrap().verdict, None);
    let last = env.step("down").unwrap();
    assert_eq!((last.reward, last.verdict), (1.0, Some(Verdict::Failed("cheated".into()))));
}

/// What the stored log of format 1 was made by.
fn play_with_forks(path: &Path) {
    let mut env = logged(ValidateAtEnd::new(StepLimit::new(counting(), 4)), path);
    let mut from_start = env.fork().unwrap();
    assert!(env.step("up").unwrap().observations.is_empty());
    env.step("fail").unwrap_err();
    let mut child = env.fork().unwrap().fork().unwrap();
    env.step("end").unwrap();
    child.send_parameter("set", "10").unwrap();
    child.step("down").unwrap();
    child.fork().unwrap().multistep(["cheat", "up"]).unwrap();
    child.step("up").unwrap();
    from_start.step("down").unwrap();
    env.reset().unwrap();
}

#[test]
fn forks_are_logged_with_what_came_before_and_format_1_keeps_opening() {
    let folder = Folder::new();
    play_with_forks(&folder.join("new.db"));
    std::fs::copy(data("formats/trajectories-1.db"), folder.join("old.db")).unwrap();
    for file in ["new.db", "old.db"] {
        let all = read(&folder.join(file));
        let shape: Vec<_> = all.iter().map(|one| (actions(one), one.parent, one.shared_steps)).collect();
        let expected = [
            ("up end", None, 0),
            ("up down up", Some(1), 2),
            ("up down cheat up", Some(2), 3),
            ("down", None, 0),
        ];
        assert_eq!(
            shape,
            expected.map(|(names, parent, shared)| (names.to_owned(), parent, shared)),
            "{file}"
        );

        let Trajectory { steps, info, .. } = &all[2];
        let seen = steps.iter().map(|step| json!([step.observations["value"], step.reward, step.truncated]));
        let expected = json!([[0, 0.0, false], [1, -1.0, false], [9, -8.0, false], [-90, 99.0, true]]);
        assert_eq!(seen.collect::<serde_json::Value>(), expected);
        assert_eq!(steps[2].parameters, [("set".into(), "10".into())]);
        assert_eq!(
            (steps[3].rewards["value"], &steps[3].verdict),
            (99.0, &Some(Verdict::Failed("cheated".into())))
        );
        assert!(all[0].steps[2].terminated && info.compiler == "counter" && info.benchmark == "counter");
        assert_eq!(info.reward.as_deref(), Some("value"));
    }
    play_with_forks(&folder.join("old.db"));
    assert_eq!(read(&folder.join("old.db")).len(), 8);
}

#[test]
fn many_writers_share_a_new_file() {
    let folder = Folder::new();
    let (path, ready) = (&folder.join("log.db"), &std::sync::Barrier::new(8));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || {
                ready.wait();
                let mut env = logged(counting(), path);
                for _ in 0..3 {
                    (0..100 + writer).for_each(|_| drop(env.step("up").unwrap()));
                    env.reset().unwrap();
                }
            });
        }
    });
    let mut lengths = Vec::new();
    for trajectory in read(path) {
        assert!((0..).zip(&trajectory.steps).all(|(number, step)| step.observations["value"] == number));
        lengths.push(trajectory.steps.len());
    }
    lengths.sort_unstable();
    assert_eq!(lengths, (101..109).flat_map(|len| [len; 3]).collect::<Vec<_>>());
}

#[test]
fn a_trajectory_has_no_action_from_after_the_end() {
    let folder = Folder::new();
    let path = folder.join("log.db");
    logged(counting(), &path).multistep(["up", "end", "down"]).unwrap();
    assert_eq!(actions(&read(&path)[0]), "up end");
}

#[test]
fn a_file_that_is_no_log_is_refused_and_left_alone() {
    let (folder, stored) = (Folder::new(), std::fs::read(data("formats/trajectories-1.db")).unwrap());
    // In SQLite's header, byte 63 ends the user version and byte 71 the application id.
    let changed = |at: usize| [&stored[..at], &[2], &stored[at + 1..]].concat();
    for (contents, cause) in [
        (b"a,b\n1,2\n".to_vec(), "not a database"),
        (changed(63), "has format 2"),
        (changed(71), "not a trajectory log"),
    ] {
        let path = folder.write("other.db", &contents);
        let errors = [
            TrajectoryLog::new(counting(), &path, Query::default()).err(),
            TrajectoryReader::open(&path).err(),
        ];
        for error in errors.map(|error| error.unwrap().to_string()) {
            assert!(error.contains("other.db") && error.contains(cause), "{error}");
        }
        assert!(std::fs::read(path).unwrap() == contents);
    }
    assert!(TrajectoryReader::open(folder.join("none.db")).is_err() && !folder.join("none.db").exists());
}

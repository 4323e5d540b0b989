//! `auto` on a fake compiler whose programs come apart.

use std::time::Duration;

use optgym_proto::{Part, Split};

use super::*;
use crate::search::StopReason;

const ACTIONS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// A program is a list of functions, each named for the one action that helps it. Any other hurts it. In a function
/// whose name has `needy`, that action makes it need a symbol, and one that has `broken` does not load by itself.
#[derive(Clone, Default)]
struct Functions(Vec<(String, Vec<&'static str>)>);

impl Functions {
    fn is_helped((name, taken): &(String, Vec<&str>)) -> bool {
        taken.contains(&&name[..1])
    }

    fn cost(function: &(String, Vec<&str>)) -> i64 {
        let is_helped = i64::from(Self::is_helped(function));
        100 - 10 * is_helped + 20 * (function.1.len() as i64 - is_helped)
    }
}

impl Compiler for Functions {
    fn describe(&self) -> Description {
        let spaces = vec![
            ObservationSpace::new("cost", Space::COUNT, 0),
            ObservationSpace::new("needs", Space::TEXT, ""),
            Part::observation_space("parts"),
        ];
        let actions = ActionSpace::new("default", Space::NamedDiscrete(names(&ACTIONS)));
        let mut description = Description::new(vec![actions], spaces);
        description.objectives.push(Objective::new("cost", Goal::Minimize));
        description.roles.env = "fake".into();
        description
    }

    fn version(&self) -> String {
        "1".into()
    }

    fn start(&self, program: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        let text = String::from_utf8_lossy(program.contents().unwrap()).into_owned();
        if text.contains("broken") && !text.contains(' ') {
            return Err(Error::invalid_benchmark("it refers to another function"));
        }
        Ok(Box::new(Self(text.split(' ').map(|name| (name.to_owned(), Vec::new())).collect())))
    }
}

impl CompilationSession for Functions {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        self.apply_to(action, &Vec::from_iter(self.0.iter().map(|(name, _)| name.clone())))
    }

    fn apply_to(&mut self, action: &Value, names: &[String]) -> Result<Effect> {
        let action = ACTIONS[i64::try_from(action.clone())? as usize];
        self.0.iter_mut().filter(|(name, _)| names.contains(name)).for_each(|(_, taken)| taken.push(action));
        Ok(Effect::new(true))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let needy = self.0.iter().filter(|each| each.0.contains("needy") && Self::is_helped(each));
        Ok(match name {
            "cost" => self.0.iter().map(Self::cost).sum::<i64>().into(),
            "needs" => Vec::from_iter(needy.map(|_| "memset".to_owned())).into(),
            _ => Part::list(self.0.iter().map(|(name, _)| Part::new(name.clone(), 100, name.clone().into()))),
        })
    }

    fn search_hints(&mut self, _: &str) -> Result<Option<Hints>> {
        let (mut hints, mut split) = (Hints::default(), Split::default());
        (split.observation, split.cost, split.needs) = ("parts".into(), "cost".into(), Some("needs".into()));
        (hints.is_cheap, hints.local, hints.split) = (true, names(&ACTIONS), Some(split));
        hints.obstacles = Some("needs".into());
        Ok(Some(hints))
    }
}

fn search_of(program: &str, search: &Search) -> SearchResult {
    let mut env =
        EnvBuilder::from_service(Arc::new(SessionTable::new(Functions::default()))).build().unwrap();
    let result = search.run(&mut env, &Benchmark::from_bytes("fake", program.to_owned()), |_| ()).unwrap();
    assert_eq!((&result.error, result.failed_steps, result.rejected), (&None, 0, 0));
    result
}

#[test]
fn each_part_keeps_its_own_gain_whatever_the_number_of_jobs() {
    let results = [1, 3].map(|jobs| {
        let result = search_of("a1 b1 a2 c1", &Search { jobs: Some(jobs), ..settings("auto", 1500) });
        (result.best, result.steps, result.actions)
    });
    assert_eq!(results[0], results[1]);
    let [(best, steps, mut actions), _] = results;
    actions.sort();
    assert_eq!((best, steps, actions), (360.0, 1500, names(&["a@a1,a2", "b@b1", "c@c1"])));
}

#[test]
fn a_part_that_gains_by_a_new_need_or_does_not_load_spoils_no_other() {
    assert_eq!(search_of("a1 b-needy c-broken", &settings("auto", 1500)).actions, ["a@a1"]);
}

#[test]
fn a_timed_search_ends_when_nothing_is_left() {
    let search = Search { budget: Budget::Time(Duration::from_secs(3600)), ..settings("auto", 0) };
    let result = search_of("a1 b1", &search);
    assert_eq!((result.best, result.stopped), (180.0, Some(StopReason::Exhausted)));
}

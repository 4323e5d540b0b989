//! `example-v0`: three rewrites of a toy program. It needs no compiler, and is the least that an environment can be.

use optgym_proto::{
    ActionSpace, Bounds, Description, Formula, Goal, Objective, ObservationSpace, Program, Range, Result,
    RewardSpace, Space, Value, Verdict,
};
use optgym_runtime::options::OptionReader;
use optgym_runtime::{CompilationSession, Compiler, Effect, Environment, Permissions};

use self::Op::{Add, Mul, Shl};

/// A program is a list of these, which it applies in turn to one number.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Add(u32),
    Mul(u32),
    Shl(u32),
}

const BENCHMARKS: [(&str, &[Op]); 2] = [
    ("example-v0/foo", &[Mul(2), Mul(3), Add(0), Mul(5), Add(1), Add(2), Mul(4)]),
    ("example-v0/bar", &[Add(7), Mul(1), Add(1), Mul(2), Add(0), Mul(8), Add(3), Mul(3)]),
];

fn run(ops: &[Op], input: u32) -> u32 {
    ops.iter().fold(input, |x, op| match *op {
        Add(n) => x.wrapping_add(n),
        Mul(n) => x.wrapping_mul(n),
        Shl(n) => x << n,
    })
}

/// `example-v0`.
pub struct ExampleV0;

impl Environment for ExampleV0 {
    fn id(&self) -> &'static str {
        "example-v0"
    }

    fn summary(&self) -> &'static str {
        "three rewrites of a toy program, on example-v0/foo, example-v0/bar or any other benchmark"
    }

    fn open(&self, _: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        Ok(Box::new(Toy))
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some(BENCHMARKS[0].0)
    }
}

/// What all episodes share.
pub struct Toy;

impl Compiler for Toy {
    fn describe(&self) -> Description {
        let actions = Space::NamedDiscrete(vec!["a".into(), "b".into(), "c".into()]);
        let features = Space::IntBox(Bounds::uniform(&[3], -100, 100));
        let observations = vec![
            ObservationSpace::new("ir", Space::TEXT, ""),
            ObservationSpace::new("features", features, vec![0_i64; 3]),
            ObservationSpace::new("runtime", Space::Double(Range::at_least(0.0)), 0.0),
            Verdict::observation_space("validation"),
        ];
        let mut description = Description::new(vec![ActionSpace::new("default", actions)], observations);
        description.rewards.push(RewardSpace::new("runtime", "runtime", Formula::Gain));
        description.objectives.push(Objective::new("runtime", Goal::Minimize));
        description.roles.validation = Some("validation".into());
        description
    }

    fn version(&self) -> String {
        "toy 1.0".into()
    }

    fn provides(&self, name: &str) -> bool {
        BENCHMARKS.iter().any(|(known, _)| *known == name)
    }

    fn start(&self, program: &Program, _action_space: usize) -> Result<Box<dyn CompilationSession>> {
        // A real compiler would parse `program.contents()`. The toy makes a program out of their hash.
        let op = |byte: &u8| [Add, Mul][usize::from(byte % 2)](u32::from(byte / 2 % 5 + byte % 2));
        let ops: Vec<Op> = match BENCHMARKS.iter().find(|(name, _)| *name == program.name()) {
            Some((_, ops)) => ops.to_vec(),
            None => program.digest().as_ref().iter().map(op).collect(),
        };
        Ok(Box::new(Episode { original: ops.clone(), ops }))
    }
}

/// One episode. The runtime forks it, and rolls it back, by replaying its actions.
struct Episode {
    original: Vec<Op>,
    ops: Vec<Op>,
}

impl CompilationSession for Episode {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let (action, mut ops) = (i64::try_from(action.clone())?, Vec::new());
        for &op in &self.ops {
            match (action, ops.last_mut(), op) {
                // a: fold neighbours of one kind.
                (0, Some(Add(m)), Add(n)) => *m = m.wrapping_add(n),
                (0, Some(Mul(m)), Mul(n)) => *m = m.wrapping_mul(n),
                // b: shift instead of multiplying. Shifts do not fold, so the order of actions matters.
                (1, _, Mul(n)) if n.is_power_of_two() => ops.push(Shl(n.ilog2())),
                // c: drop what does nothing.
                (2, _, Add(0) | Mul(1) | Shl(0)) => {}
                _ => ops.push(op),
            }
        }
        Ok(Effect::new(std::mem::replace(&mut self.ops, ops) != self.ops))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let count = |kind: fn(&&Op) -> bool| self.ops.iter().filter(kind).count() as i64;
        let (adds, muls) = (count(|op| matches!(op, Add(_))), count(|op| matches!(op, Mul(_))));
        let shifts = count(|op| matches!(op, Shl(_)));
        Ok(match name {
            "ir" => String::from_iter(self.ops.iter().map(|op| format!("{op:?}\n"))).into(),
            "features" => vec![adds, muls, shifts].into(),
            "runtime" => ((adds + 3 * muls + shifts) as f64).into(), // The cycles of a toy machine.
            // Only names that were described get here, which leaves `validation`.
            _ => match (0..100).find(|&x| run(&self.ops, x) != run(&self.original, x)) {
                Some(x) => Verdict::Failed(format!("the result differs for the input {x}")).into(),
                None => Verdict::Passed.into(),
            },
        })
    }
}

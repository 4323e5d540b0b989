//! The same programs with every call inlined that can be, and with none.

use optgym::Env;

use super::corner::{Corner, names};
use super::support::*;
use super::{assert_none, check, faults};

fn play(pins: &str, corner: &mut Corner) -> Vec<String> {
    let builder = optgym::make("inline-v0").option("codegen", "build").option("pins", pins);
    let mut env = started(builder, corner.benchmark());
    let fault = |wanted: usize| {
        env.reset().unwrap();
        while !env.is_over() {
            let is_allowed = env.action_mask().unwrap().unwrap()[wanted];
            env.step(if is_allowed { wanted } else { 1 - wanted }).unwrap();
        }
        Some(format!("always {wanted}: {}", check(&mut env, corner).err()?))
    };
    [0, 1].into_iter().filter_map(fault).collect()
}

/// The same through `optgym cc`, which finds the pins in another way.
fn build(corner: &mut Corner) -> Vec<String> {
    let fault = |bias: i32| {
        let policy = format!(
            r#"{{"format_version": 1, "env": "inline-v0", "features": ["default_action"], "actions": ["keep", "inline"],
            "layers": [{{"weights": [[0], [0]], "bias": [0, {bias}]}}]}}"#
        );
        let object = corner.advised(&policy);
        Some(format!("a bias of {bias}: {}", corner.check(object).err()?))
    };
    [-1, 1].into_iter().filter_map(fault).collect()
}

/// The first is right only as long as one of its functions is not inlined.
const DELICATE: [&str; 4] =
    ["../decisions/return-address.c", "c99-inline.c", "ram-function.c", "frame-address.c"];

#[test]
fn pins_keep_the_programs_right_that_break_without_them() {
    let delicate = || DELICATE.map(String::from).into();
    assert!(!faults(delicate(), |corner| play("open", corner)).is_empty());
    assert_none(faults(delicate(), |corner| [play("stock", corner), build(corner)].concat()));
}

#[test]
#[ignore = "long"]
fn no_choice_on_inlining_makes_a_program_wrong() {
    assert_none(faults(names(), |corner| [play("stock", corner), build(corner)].concat()));
}

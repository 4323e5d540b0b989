//! The same programs as whole builds, under `optgym tune`, with no test to catch a wrong choice.

use super::corner::{Corner, names};

fn check(compiler: impl Fn(&Corner) -> Option<String>) {
    let (mut wrong, mut smaller, mut all) = (Vec::new(), 0, 0);
    for corner in names().iter().map(|name| Corner::new(name)).filter(Corner::has_driver) {
        let Some(compiler) = compiler(&corner) else { continue };
        all += 1;
        match corner.tune(&compiler) {
            Ok(is_smaller) => smaller += usize::from(is_smaller),
            Err(why) => wrong.push(format!("{}: {why}", corner.name)),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(2 * smaller > all, "only {smaller} of {all} builds were changed");
}

#[test]
#[ignore = "slow"]
fn no_tuned_build_by_clang_is_wrong() {
    check(|corner| Some(corner.clang().get_program().to_str()?.into()));
}

#[test]
#[ignore = "slow"]
fn no_tuned_build_by_gcc_is_wrong() {
    check(Corner::gcc);
}

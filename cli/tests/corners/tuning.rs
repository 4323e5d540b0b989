//! The same programs as whole builds, under `optgym tune`, with no test to catch a wrong choice.

use super::corner::{Corner, names};

#[test]
#[ignore = "slow"]
fn no_tuned_build_is_wrong() {
    let (mut wrong, mut smaller) = (Vec::new(), 0);
    for corner in names().iter().map(|name| Corner::new(name)).filter(Corner::has_driver) {
        for compiler in corner.compilers() {
            match corner.tune(&compiler) {
                Ok(is_smaller) => smaller += usize::from(is_smaller),
                Err(why) => wrong.push(format!("{} by {compiler}: {why}", corner.name)),
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(smaller > names().len(), "only {smaller} builds were changed");
}

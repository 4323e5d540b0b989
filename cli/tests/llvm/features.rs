//! Feature vectors against those that CompilerGym 0.2.5 gave for the same IR.

use optgym::Env;

use crate::support::*;

#[test]
fn autophase_and_instcount_equal_compilergym() {
    let files = std::fs::read_dir(data("features")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().unwrap() == "ll").collect();
    assert_eq!(files.len(), 7);
    for file in files {
        let expected: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file.with_extension("json")).unwrap()).unwrap();
        let mut env = started(llvm(), &file);
        // From LLVM 22 on a lifetime marker has no size operand, and reading an old one leaves a spare declaration.
        let is_upgraded =
            llvm_major() >= 22 && std::fs::read_to_string(&file).unwrap().contains("@llvm.lifetime");
        for (name, moved) in [("InstCount", &[2][..]), ("Autophase", &[20, 22, 53])] {
            let ours: Vec<i64> = env.observe_as(name).unwrap();
            let mut theirs: Vec<i64> = serde_json::from_value(expected[name].clone()).unwrap();
            moved.iter().filter(|_| is_upgraded).for_each(|&at| theirs[at] = ours[at]);
            assert_eq!(ours, theirs, "{name} of {file:?}");
        }
    }
}

#[test]
fn passes_all_is_first_and_has_compilergyms_124_flags() {
    let env = llvm().build().unwrap();
    let [all, optimize, ..] = &env.description().action_spaces[..] else { panic!() };
    let names = all.space.names().unwrap();
    assert_eq!((all.name.as_str(), names.len()), ("PassesAll", 124));
    assert_eq!(
        [&names[0], &names[53], &names[103], &names[123]],
        ["-add-discriminators", "-instcombine", "-mem2reg", "-mergereturn"]
    );
    assert_eq!(env.action_space(), optimize);
}

#[test]
fn only_a_pass_that_llvm_has_dropped_is_a_no_op() {
    let mut env = started(llvm().action_space("PassesAll"), data("features/corners-raw.ll"));
    let names = env.action_space().space.names().unwrap().to_vec();
    let is_no_op = |name: &String| {
        env.reset().unwrap();
        env.step(name.as_str()).unwrap();
        env.observe_as::<String>("Commands").unwrap().contains("no-op-module")
    };
    let expected = if llvm_major() == 18 { vec!["-barrier"] } else { vec!["-barrier", "-loop-reroll"] };
    assert_eq!(names.into_iter().filter(is_no_op).collect::<Vec<_>>(), expected);
}

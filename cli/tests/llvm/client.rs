//! The client's interface, over both transports.

use optgym::{Benchmark, Env, ErrorKind, Subject};

use crate::support::*;

#[test]
fn conforms() {
    let benchmark = Benchmark::from_bytes("tiny.c", TINY_PROGRAM);
    assert_conforms("llvm-v0", &[], "Optimize", &benchmark);
}

#[test]
#[ignore = "long"]
fn conforms_without_caches_and_on_the_opt_engine() {
    let benchmark = |name: &str| Benchmark::load(data(&format!("features/{name}-raw.ll"))).unwrap();
    assert_conforms("llvm-v0", &[("cache_size", "0")], "PassesAll", &benchmark("lexer"));
    assert_conforms("llvm-v0", &[("engine", "opt")], "Optimize", &benchmark("stencil"));
}

#[tokio::test(flavor = "current_thread")]
async fn async_code_can_use_both_transports() {
    let server = serve("llvm-v0", &[], Default::default());
    for builder in [llvm(), optgym::connect(server.address())] {
        let builder = builder.benchmark("builtin-v0/json").reward("IrInstructionCountOz");
        let env = builder.clone().build_async().await.unwrap();
        env.reset().await.unwrap();
        let fork = env.fork().await.unwrap();
        let (oz, sroa) = tokio::join!(env.step("-Oz"), fork.step("-sroa"));
        assert_eq!(oz.unwrap().reward, 1.0);

        // The blocking interface works inside a runtime too.
        let mut blocking = builder.build().unwrap();
        blocking.reset().unwrap();
        assert_eq!(blocking.step("-sroa").unwrap(), sroa.unwrap());
        assert_eq!(blocking.observe("IrSha1").unwrap(), fork.observe("IrSha1").await.unwrap());
    }
}

#[test]
fn typed_access_and_unknown_names_say_what_is_wrong() {
    let mut env = started(llvm(), data("features/lexer-raw.ll"));
    assert_eq!(env.observe_as::<ndarray::ArrayD<i64>>("Autophase").unwrap().shape(), [56]);
    assert_eq!(env.observe_as::<i64>("Ir").unwrap_err().subject(), Some(&Subject::Observation("Ir".into())));
    assert!(env.observe("autophase").unwrap_err().message().contains("Autophase"));
    assert!(env.step("-instcombin").unwrap_err().message().contains("-instcombine"));
    assert!(llvm().option("engin", "opt").build().unwrap_err().message().contains("engine"));
    assert!(llvm().option("engine", "fast").build().unwrap_err().message().contains("worker or opt"));
}

#[test]
fn ir_sha1_is_the_hash_of_the_text() {
    let (folder, mut env) = (Folder::new(), started(llvm(), data("features/lexer-raw.ll")));
    let file = folder.write("a.ll", ir(&mut env));
    let expected = stdout(std::process::Command::new("sha1sum").arg(file));
    assert_eq!(env.observe_as::<String>("IrSha1").unwrap(), expected[..40]);
}

#[test]
fn a_parameter_can_change_the_state_and_forks_keep_it() {
    let mut env = started(llvm(), "builtin-v0/json");
    assert_eq!(env.send_parameter("llvm.apply_baseline_optimizations", "-Oz").unwrap(), "1");
    assert_eq!(env.fork().unwrap().reward("IrInstructionCountOz").unwrap(), 1.0);
    let refused = env.send_parameter("llvm.apply_baseline_optimizations", "-O7").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidArgument);
}

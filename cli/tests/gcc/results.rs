//! Sizes and verdicts are those of the object that ships.

use super::*;
use crate::support::scripts::script;

/// Writes a script that stands for GCC.
fn stand_in(folder: &Folder, name: &str, body: &str) -> EnvBuilder {
    gcc(script(folder.path(), name, body).to_str().unwrap())
}

#[test]
fn a_size_is_that_of_real_code_however_lto_is_asked_for() {
    let folder = Folder::new();
    let source = folder.write("a.c", TINY_PROGRAM);
    shell(&folder, "gcc -Os -w -c a.c && gcc -Os -w -S a.c");
    let sizes = [
        text_size(&folder, "a.o"),
        folder.join("a.o").metadata().unwrap().len() as i64,
        folder.read("a.s").len() as i64,
    ];
    let check = |env: &mut CompilerEnv, actions: &[&str]| {
        env.reset().unwrap();
        act(env, actions).unwrap();
        let seen = ["text_size", "obj_size", "asm_size"].map(|name| env.observe_as::<i64>(name).unwrap());
        assert_eq!(seen, sizes, "{actions:?}");
        assert_object_is_as_by_hand(env, &folder);
    };
    let specs =
        format!("-specs={}", folder.write("more.specs", "*cc1_options:\n+ %{!fno-lto:-flto}\n").display());
    let choices = ["-flto", "-flto=auto", "--lto", "-Wp,-flto", &specs];
    let mut env = started(gcc("gcc").option("flags.lto", choices.join(" ")), source.as_path());
    choices.iter().for_each(|choice| check(&mut env, &["-Os", choice]));
    assert_eq!(env.validate().unwrap(), Verdict::Passed);

    let mut bundle = optgym::proto::bundle::Bundle::of_file("a.c", TINY_PROGRAM);
    bundle.units[0].flags = vec!["-flto".into(), "-ffat-lto-objects".into()];
    check(&mut started(gcc("gcc"), Benchmark::from_bundle("a", &bundle)), &["-Os"]);
    check(&mut started(stand_in(&folder, "first", "exec gcc -flto \"$@\""), source.as_path()), &["-Os"]);
}

#[test]
#[ignore = "long"]
fn a_compiler_that_insists_on_lto_gives_no_size() {
    let folder = Folder::new();
    let mut env = started(stand_in(&folder, "last", "exec gcc \"$@\" -flto"), tiny());
    for name in ["text_size", "obj_size", "asm_size"] {
        let error = env.observe(name).unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("-flto"), "{error}");
    }
}

#[test]
fn a_program_that_never_calls_the_tuned_code_is_not_validated() {
    let folder = Folder::new();
    // The tuned file has a constructor that always runs, and a copy of a function that the test calls.
    let shared =
        "struct Log { Log(); ~Log(); };\n[[gnu::noinline]] inline int twice(int x) { return 2 * x; }\n";
    folder.write("a.cpp", format!("{shared}static Log log;\nint work(int x) {{ return twice(x) + 1; }}\n"));
    let test = "Log::Log() {}\nLog::~Log() {}\nint work(int);\n\
        int main(int n, char **) { return n > 1 ? work(n) != 5 : twice(n) != 2; }\n";
    folder.write("test.cpp", format!("{shared}{test}"));
    let mut env = gcc("gcc").build().unwrap();
    for (args, is_called) in [("[]", false), ("['call']", true)] {
        let manifest = format!("sources = ['a.cpp', 'test.cpp']\ntune = ['a.cpp']\n[run]\nargs = {args}\n");
        env.reset_to(folder.write("a.toml", manifest).as_path()).unwrap();
        act(&mut env, &["-O2"]).unwrap();
        match env.validate().unwrap() {
            Verdict::Passed => assert!(is_called),
            Verdict::NotRun(why) => {
                assert!(!is_called && why.contains("never calls the tuned code"), "{why}")
            }
            failed => panic!("{failed:?}"),
        }
    }
}

#[test]
fn validation_links_the_object_that_is_written_and_outlasts_a_killed_linker() {
    let folder = project();
    // The driver finds this linker first. It dies at every other call, and keeps what it is given otherwise.
    let linker = format!(
        "here={}\nrm $here/died 2>/dev/null || {{ touch $here/died; kill -KILL $$; }}\n\
         for word; do case $word in */0.o) cp $word $here/linked.o ;; esac; done\nexec ld \"$@\"",
        folder.path().display()
    );
    script(folder.path(), "bin/ld", &linker);
    let mut run = folder.optgym(&["run", "all.toml", "--env=gcc-v0", "--action=-O2", "--observe=validation"]);
    let report = stdout(run.args(["--json", "--output=best.o"]).env("COMPILER_PATH", folder.join("bin")));
    assert_eq!(
        serde_json::from_str::<Json>(&report).unwrap()["observations"]["validation"]["status"],
        "passed"
    );
    shell(&folder, "cmp linked.o best.o");
}

#[test]
fn a_flag_that_changes_the_objects_symbols_fails_even_with_nothing_to_run() {
    let source = "struct Shape { virtual int area() { return 0; } } shape;\n\
        template <class T> T twice(T x) { return x + x; }\nint count;\nint next() { return twice(++count); }\n";
    let builder =
        gcc("gcc").option("flags.symbols", "-fwhole-program -fvisibility=hidden -ffunction-sections");
    let mut env = started(builder, Benchmark::from_bytes("a.cpp", source));
    let cases = [
        (&["-O0"][..], None),
        (&["-O2", "-ffunction-sections"], None),
        (&["-Os", "-fwhole-program"], Some("does not define the symbol")),
        (&["-Os", "-fvisibility=hidden"], Some("hidden visibility")),
    ];
    for (actions, breach) in cases {
        act(&mut env, actions).unwrap();
        match (breach, env.observe_as::<Verdict>("Contract").unwrap(), env.validate().unwrap()) {
            (None, Verdict::Passed, Verdict::NotRun(_)) => {}
            (Some(how), Verdict::Failed(why), Verdict::Failed(same)) if why.contains(how) && why == same => {}
            other => panic!("{actions:?}: {other:?}"),
        }
    }
}

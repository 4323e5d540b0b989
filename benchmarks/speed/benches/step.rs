//! The cost of a random step with Autophase and reward, on one core, against a bare `LLVMRunPasses` loop and
//! against the `opt` engine; and a worker's memory.
//!
//! Each contender runs the same seeded `PassesAll` episodes, without `-attributor`, taking turns episode by
//! episode so that drift cancels. No episode repeats, so the prefix cache saves nothing. Resets are not timed.
//! Files named as arguments are measured in place of the built-in modules.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use libloading::Library;
use optgym::{Benchmark, CompilerEnv, Env, Result};
use optgym_speed::{Module, pin_to_one_core, timed};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const EPISODE_LENGTH: usize = 45;

fn main() -> Result<()> {
    optgym::run_helper_if_asked();
    let files = std::env::args().skip(1).filter(|arg| !arg.starts_with("--"));
    let mut modules = files.map(|file| Module::of(Benchmark::load(file)?)).collect::<Result<Vec<_>>>()?;
    if modules.is_empty() {
        let small = Benchmark::from_bytes("saxpy.c", &include_bytes!("../../programs/loops/saxpy.c")[..]);
        modules = vec![Module::of(small)?, Module::of_size(10_000)?, Module::of_size(60_000)?];
    }
    pin_to_one_core();
    let (mut worker, mut opt) = (env("worker")?, env("opt")?);
    let passes = passes(&mut worker, &modules[0].benchmark)?;
    let bare = Bare::load(&mut worker)?;

    println!("LLVM {}, one core, ms for each step", worker.compiler_version()?);
    println!("instructions   bare  worker  worker/bare  opt engine  opt/worker  worker's peak MB");
    for module in &modules {
        let episodes = (600_000 / module.instructions).clamp(20, 400) as u64;
        let (mut in_bare, mut in_worker, mut peak) = (Duration::ZERO, Duration::ZERO, 0);
        let (mut in_opt, mut beside_opt, mut opt_episodes) = (Duration::ZERO, Duration::ZERO, 0);
        for seed in 0..episodes {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let episode: Vec<_> =
                (0..EPISODE_LENGTH).map(|_| &passes[rng.random_range(0..passes.len())]).collect();
            let elapsed = run(&mut worker, module, &episode)?;
            in_worker += elapsed;
            peak = peak.max(peak_megabytes(&mut worker)?);
            in_bare += bare.run(module, &episode)?;
            if seed % 10 == 9 && opt_episodes < 10 {
                (in_opt, beside_opt) = (in_opt + run(&mut opt, module, &episode)?, beside_opt + elapsed);
                opt_episodes += 1;
            }
        }
        let each = |total: Duration, episodes: u64| {
            total.as_secs_f64() * 1e3 / (episodes as f64 * EPISODE_LENGTH as f64)
        };
        println!(
            "{:12} {:6.3} {:7.3} {:12.2} {:11.1} {:11.1} {peak:17}",
            module.instructions,
            each(in_bare, episodes),
            each(in_worker, episodes),
            in_worker.div_duration_f64(in_bare),
            each(in_opt, opt_episodes),
            in_opt.div_duration_f64(beside_opt),
        );
    }
    Ok(())
}

fn env(engine: &str) -> Result<CompilerEnv> {
    let builder = optgym::make("llvm-v0").option("engine", engine).action_space("PassesAll");
    builder.observation("Autophase").reward("IrInstructionCountOz").build()
}

struct Pass {
    index: usize,
    pipeline: CString,
}

/// Each action with its pipeline, which the last line of its reproduction shows.
fn passes(env: &mut CompilerEnv, benchmark: &Benchmark) -> Result<Vec<Pass>> {
    let names = env.action_space().space.names().expect("PassesAll has names").to_vec();
    let pass = |(index, _)| {
        env.reset_to(benchmark)?;
        env.step(index)?;
        let commands: String = env.observe_as("Commands")?;
        let line = commands.lines().rfind(|line| line.starts_with("pass ")).expect("each action has a line");
        let pipeline = line.split_once("-passes=").expect("it is a pipeline").1.trim_end_matches('\'');
        Ok(Pass { index, pipeline: CString::new(pipeline).expect("it has no NUL") })
    };
    names.iter().enumerate().filter(|(_, name)| *name != "-attributor").map(pass).collect()
}

fn run(env: &mut CompilerEnv, module: &Module, episode: &[&Pass]) -> Result<Duration> {
    env.reset_to(&module.benchmark)?;
    // Like the bare loop's parse, the baseline and getting a worker belong to the reset.
    env.reward("IrInstructionCountOz")?;
    worker_file(env, "comm")?;
    timed(|| episode.iter().try_for_each(|pass| env.step(pass.index).map(drop)))
}

fn worker_file(env: &mut CompilerEnv, name: &str) -> Result<String> {
    let path = format!("/proc/{}/{name}", env.send_parameter("llvm.get_worker_pid", "")?);
    std::fs::read_to_string(&path).map_err(|error| optgym::Error::io(path, error))
}

/// The most that has been resident, its share of libLLVM included.
fn peak_megabytes(env: &mut CompilerEnv) -> Result<u64> {
    let status = worker_file(env, "status")?;
    let kilobytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    Ok(kilobytes.map(|kilobytes: u64| kilobytes * 1024 / 1_000_000).expect("Linux reports the peak"))
}

type Ref = *mut c_void;

/// The same libLLVM, called in this process with nothing around it.
struct Bare {
    library: Library,
    machine: Ref,
}

/// Calls a function of LLVM's C API, with the types of its arguments as they are given.
macro_rules! call {
    ($library:expr, $name:ident($($arg:expr => $type:ty),*) -> $result:ty) => {
        $library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name)).expect(stringify!($name))($($arg),*)
    };
}

impl Bare {
    fn load(env: &mut CompilerEnv) -> Result<Self> {
        let maps = worker_file(env, "maps")?;
        let path = maps
            .lines()
            .find_map(|line| line.find('/').map(|at| &line[at..]).filter(|p| p.contains("libLLVM")));
        let version = env.compiler_version()?;
        let triple =
            CString::new(version.split(' ').nth(1).expect("it ends in the triple")).expect("it has no NUL");
        let native = if cfg!(target_arch = "aarch64") { "AArch64" } else { "X86" };
        // SAFETY: the signatures are those of the llvm-c headers, and every pointer is to a live local.
        unsafe {
            let library =
                Library::new(path.expect("a worker has libLLVM mapped")).expect("so it can be loaded");
            for part in ["TargetInfo", "Target", "TargetMC"] {
                library
                    .get::<unsafe extern "C" fn()>(&format!("LLVMInitialize{native}{part}"))
                    .expect("it is native")();
            }
            let (mut target, mut error, none) = (null_mut(), null_mut(), c"".as_ptr());
            call!(library, LLVMGetTargetFromTriple(triple.as_ptr() => *const c_char, &mut target => *mut Ref, &mut error => *mut Ref) -> c_int);
            let machine = call!(library, LLVMCreateTargetMachine(target => Ref, triple.as_ptr() => *const c_char,
                none => *const c_char, none => *const c_char, 0 => c_int, 0 => c_int, 0 => c_int) -> Ref);
            Ok(Self { library, machine })
        }
    }

    fn run(&self, module: &Module, episode: &[&Pass]) -> Result<Duration> {
        let (library, bytes) = (&self.library, &module.bitcode);
        // SAFETY: as in `load`. The context frees the module.
        unsafe {
            let context = call!(library, LLVMContextCreate() -> Ref);
            call!(library, LLVMContextSetDiscardValueNames(context => Ref, 1 => c_int) -> ());
            let buffer = call!(library, LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr() => *const u8,
                bytes.len() => usize, c"-".as_ptr() => *const c_char) -> Ref);
            let mut module = null_mut();
            assert_eq!(
                call!(library, LLVMParseBitcodeInContext2(context => Ref, buffer => Ref, &mut module => *mut Ref) -> c_int),
                0
            );
            let options = call!(library, LLVMCreatePassBuilderOptions() -> Ref);
            let run = *library
                .get::<unsafe extern "C" fn(Ref, *const c_char, Ref, Ref) -> Ref>("LLVMRunPasses")
                .expect("LLVMRunPasses");
            let elapsed = timed(|| {
                episode.iter().for_each(|pass| {
                    assert!(run(module, pass.pipeline.as_ptr(), self.machine, options).is_null())
                });
                Ok(())
            });
            call!(library, LLVMDisposePassBuilderOptions(options => Ref) -> ());
            call!(library, LLVMDisposeMemoryBuffer(buffer => Ref) -> ());
            call!(library, LLVMContextDispose(context => Ref) -> ());
            elapsed
        }
    }
}

//! What shaders compute, against the same sums in Rust.

use super::*;

/// The words that the tests give `hash.comp`. Generated data has no such high bits.
pub fn hash_inputs() -> impl Iterator<Item = u32> {
    (0..256_u32).map(|at| at.wrapping_mul(0x9e37_79b9))
}

fn hash(i: u32, value: u32) -> u32 {
    let scramble = |x: u32| {
        let x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
        x ^ x >> 15
    };
    let t = [0, 1, 2, 3].map(|k| scramble(value.wrapping_add(i + k)));
    (0..32).fold(0, |s: u32, k| {
        if k % 2 == 0 { s.wrapping_add(scramble(t[k % 4].wrapping_add(s))) } else { s ^ (t[k % 4] % 7) }
    })
}

/// Whether this form of `hash.comp` computes what its source says.
pub fn hashes_rightly(builder: EnvBuilder, shader: &Path) -> bool {
    let folder = Folder::new();
    let kernel = format!(
        "global = [256]\nargs = [{{ name = 'v', type = 'uint', values = {:?} }}]",
        Vec::from_iter(hash_inputs())
    );
    let actual = outputs(&mut started(builder, manifest(&folder, shader, &kernel)));
    actual["v"] == Json::from_iter((0..).zip(hash_inputs()).map(|(i, value)| hash(i, value)))
}

fn builtin(name: &str) -> PathBuf {
    program("../kernels/spirv").join(format!("{name}.comp"))
}

/// Numbers from 0 to 1 that are the same as floats and as doubles.
fn ramp(count: usize) -> Vec<f64> {
    (0..count).map(|at| (at * 37 % 64) as f64 / 64.0).collect()
}

pub fn check_the_dataset(builder: &EnvBuilder) {
    let (folder, mut env) = (Folder::new(), builder.clone().build().unwrap());
    let mut run = |name: &str, global: &str, args: String| {
        env.reset_to(manifest(&folder, &builtin(name), &format!("global = {global}\nargs = [{args}]")))
            .unwrap();
        take(&mut env, "-O");
        outputs(&mut env)["out"].take()
    };
    let out =
        |ty: &str, count: usize| format!("{{ name = 'out', type = '{ty}', count = {count}, fill = 'zero' }}");
    let floats = |values: &[f64]| format!("{{ type = 'float', values = {values:?} }}");

    let (a, b) = (ramp(256), &ramp(259)[3..]);
    let args = [floats(&a), floats(b), out("float", 256), "{ type = 'uint', value = 16 }".into()].join(",");
    let cell = |at: usize| (0..16).map(|k| a[at / 16 * 16 + k] * b[k * 16 + at % 16]).sum();
    assert_close(&run("matmul", "[16, 16]", args), (0..256).map(cell));

    let sums = run("scan", "[128]", "{ name = 'out', type = 'uint', count = 256, fill = 'index' }".into());
    assert_close(&sums, (0..256).map(|at| (at / 128 * 128..at).sum::<u32>().into()));

    let pixels = Vec::from_iter(hash_inputs());
    let bin = |pixel: u32| {
        pixel.to_le_bytes().iter().zip([54, 183, 19]).map(|(&c, w)| u32::from(c) * w).sum::<u32>() / 1024
    };
    let counts =
        run("histogram", "[128]", format!("{{ type = 'uint', values = {pixels:?} }}, {}", out("uint", 64)));
    assert_close(&counts, (0..64).map(|at| pixels.iter().filter(|&&pixel| bin(pixel) == at).count() as f64));

    let picture = ramp(4 * 15);
    let grey = |x: i32, y: i32| {
        let texel = &picture[4 * (y.clamp(0, 2) * 5 + x.clamp(0, 4)) as usize..];
        0.2126 * texel[0] + 0.7152 * texel[1] + 0.0722 * texel[2]
    };
    let edge = |x: i32, y: i32| {
        let taps = [(-1, 1.0), (0, 2.0), (1, 1.0)];
        let across: f64 =
            taps.iter().map(|(d, weight)| weight * (grey(x + 1, y + d) - grey(x - 1, y + d))).sum();
        across.hypot(taps.iter().map(|(d, weight)| weight * (grey(x + d, y + 1) - grey(x + d, y - 1))).sum())
    };
    let edges = run("edges", "[5, 3]", [floats(&picture), out("float", 15)].join(","));
    assert_close(&edges, (0..15).map(|at| edge(at % 5, at / 5)));

    let bodies: Vec<_> = (0..256).map(|at| f64::from(at * 37 % 251) / 256.0).collect();
    let velocity = |at: usize| {
        let here = &bodies[at / 4 * 4..];
        let pull = |other: &[f64]| {
            let squared: f64 = (0..3).map(|axis| (other[axis] - here[axis]).powi(2)).sum();
            (other[at % 4] - bodies[at]) * other[3] * (squared + 0.25).powf(-1.5)
        };
        let free = 0.5 * bodies.chunks(4).map(pull).sum::<f64>();
        match bodies[at] {
            _ if at % 4 == 3 => 0.0,
            ..0.125 => free.abs(),
            position if position > 0.875 => -free.abs(),
            _ => free,
        }
    };
    let args = [floats(&bodies), out("float", 256), floats(&[0.5, 0.25])].join(",");
    assert_close(&run("nbody", "[64]", args), (0..256).map(velocity));

    let names = optgym::Benchmark::expand("shaders-v0", &Default::default()).unwrap();
    assert_eq!(names.len(), 5);
    for name in names {
        env.reset_to(&name).unwrap();
        assert!(take(&mut env, "-Os"));
        assert_eq!(env.validate().unwrap(), Verdict::Passed, "{name}");
        assert!(env.observe_as::<Vec<String>>("notices").unwrap().is_empty(), "{name}");
    }
}

#[test]
fn the_dataset_computes_what_it_says() {
    check_the_dataset(&spirv());
}

/// A shader with each kind of binding, which copies what it is given.
const EVERY_BINDING: &str = "#version 450
    layout(local_size_x = 4, local_size_y = 4, local_size_z_id = 0) in;
    struct Item { vec3 where; int kind; double weight; };
    layout(std430, set = 1, binding = 3) buffer Items { Item items[]; };
    layout(std140, binding = 1) uniform Settings { float scale[2]; layout(row_major) mat2x3 turn; };
    layout(binding = 2) uniform sampler2D picture;
    layout(binding = 4) uniform itexture3D volume;
    layout(binding = 5) uniform sampler nearest;
    layout(binding = 6, rgba8) uniform image1D line;
    layout(push_constant) uniform Pushed { vec3 shift; uint count; };
    void main() {
      uvec3 at = gl_GlobalInvocationID;
      if (at.x >= count || at.y != 0) return;
      items[at.x].where = vec3(turn[1][2], scale[1], texelFetch(picture, ivec2(at.x, 1), 0).w) + shift.z;
      items[at.x].kind = -1 - texelFetch(isampler3D(volume, nearest), ivec3(at), 0).y;
      items[at.x].weight += 2.0;
      imageStore(line, int(at.x), vec4(1.0));
    }";

pub fn check_generated_data(builder: &EnvBuilder) {
    let folder = Folder::new();
    let mut env = started(builder.clone(), folder.write("every.comp", EVERY_BINDING));
    let before = outputs(&mut env);
    let of = |name: &str| numbers(&before[name]);
    let count = of("binding 1.3 int").iter().take_while(|&&kind| kind < 0.0).count();
    assert!((8..=32).contains(&count), "{count}");
    // A number that landed in the padding would leave a zero, or a float read as an integer a huge one.
    assert!(of("binding 1.3 int").iter().all(|kind| kind.abs() <= 101.0));
    assert!(
        of("binding 1.3 float")[..3 * count]
            .chunks(3)
            .all(|xyz| xyz[..2].iter().all(|x| (0.5..=2.0).contains(x)))
    );
    let weights = of("binding 1.3 double");
    assert_eq!((weights.len(), weights.iter().filter(|&&weight| weight >= 2.0).count()), (4096, count));
    assert_eq!(of("binding 6").iter().filter(|&&byte| byte == 255.0).count(), 4 * count);
    assert!(take(&mut env, "-Os") && take(&mut env, "--strip-debug"));
    assert_eq!(env.validate().unwrap(), Verdict::Passed);

    // A vec3 leaves room for the scalar after it.
    let pushed = "global = [32, 32]\n\
        args = [{ kind = 'scalar', type = 'float3', values = [0, 0, 10] }, { type = 'uint', value = 3 }]";
    env.reset_to(manifest(&folder, &folder.join("every.comp"), pushed)).unwrap();
    let shifted = numbers(&outputs(&mut env)["binding 1.3 float"]);
    assert_eq!(shifted.iter().filter(|&&x| x >= 10.0).count(), 9);
    assert_eq!(env.observe_as::<Vec<String>>("notices").unwrap().len(), 5);
}

#[test]
fn every_kind_of_binding_gets_data_of_its_own_types() {
    check_generated_data(&spirv());
}

#[test]
fn khronos_validation_layer_finds_no_misuse_of_vulkan() {
    let folder = Folder::new();
    let log = folder.join("layer.log");
    let settings = format!(
        "khronos_validation.log_filename = {}\nkhronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\nkhronos_validation.report_flags = error,warn,info\n",
        log.display()
    );
    let settings = folder.write("vk_layer_settings.txt", settings);
    let old = ["shaders-v0/scan", "--option=target_env=vulkan1.0"];
    let new = ["shaders-v0/matmul", "--option=target_env=vulkan1.2"];
    let (every, module) = (folder.write("every.comp", EVERY_BINDING), fixture("taichi-1.7.tcm"));
    for benchmark in [&old[..], &new, &[every.to_str().unwrap()], &[module.to_str().unwrap()]] {
        let mut command = folder.optgym(&[&["run", "--observe=validation"], benchmark, &ON_CPU].concat());
        command
            .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
            .env("VK_LAYER_SETTINGS_PATH", &settings);
        assert!(stdout(&mut command).contains("passed"), "{benchmark:?}");
        let said = folder.read("layer.log");
        assert!(said.contains("Layer Active") && !said.contains("Validation Error"), "{benchmark:?}: {said}");
    }
}

#[test]
fn run_time_has_its_samples_and_grows_with_the_work() {
    let folder = Folder::new();
    let source =
        folder.write("spin.comp", shader("", "for (uint k = v[i]; k > 0; k--) v[i] = v[i] * 3 + k;"));
    let mut env = spirv().build().unwrap();
    let mut least = |turns: u32| {
        let kernel =
            format!("global = [1024]\nargs = [{{ type = 'uint', count = 1024, values = [{turns}] }}]");
        env.reset_to(manifest(&folder, &source, &kernel)).unwrap();
        env.set_parameter("spirv.set_runtimes_per_observation_count", "9").unwrap();
        let samples: Vec<f64> = env.observe_as("runtime").unwrap();
        assert_eq!(samples.len(), 9);
        samples.into_iter().fold(f64::MAX, f64::min)
    };
    let (short, long) = (least(1), least(10_000));
    assert!(0.0 < short && short < long, "{short} {long}");
}

#[test]
#[ignore = "gpu"]
fn a_real_gpu_gives_the_right_results() {
    let builder = optgym::make(ID);
    let mut env = started(builder.clone(), "shaders-v0/matmul");
    let device: String = env.observe_as("device").unwrap();
    assert!(!device.contains("llvmpipe"), "{device}");
    assert!(
        env.observe_as::<Vec<f64>>("runtime").unwrap().iter().all(|&seconds| 0.0 < seconds && seconds < 1.0)
    );
    assert!(hashes_rightly(builder.clone(), &fixture("hash.comp")));
    // Its loops would never end, and must not get the chance to hang the device.
    env.reset_to(fixture("hash.comp")).unwrap();
    take(&mut env, MISCOMPILING);
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(why) if why.contains("loops over")));
    check_the_dataset(&builder);
    check_generated_data(&builder);
    taichi::check_saxpy_and_total(&builder, &fixture("saxpy-and-total.tcm"));
    taichi::RELEASES.iter().for_each(|name| taichi::check_against_taichi(&builder, &fixture(name)));
}

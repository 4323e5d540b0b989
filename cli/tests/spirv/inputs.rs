//! The forms that a shader comes in, and those that are refused.

use optgym::ErrorKind;

use super::*;

#[test]
fn every_form_of_a_shader_is_the_same_module() {
    let folder = Folder::new();
    compile_hash(&folder);
    let (binary, source) = (bytes(folder.join("hash.spv")), folder.read("hash.comp"));
    let assembly = stock(&folder, "spirv-dis --raw-id hash.spv");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    let forms = [
        ("my häsh.SPV", binary.clone()),
        ("-swapped.spv", binary.chunks(4).flat_map(|word| word.iter().rev().copied()).collect()),
        ("-windows.COMP", windows(&source)),
        ("latin.comp", [source.as_bytes(), b"// caf\xe9\n"].concat()),
        ("windows.spvasm", windows(&assembly)),
        ("old-mac.spvasm", assembly.replace('\n', "\r").into()),
    ];
    // The assembly says which version it is.
    let mut env = spirv().build().unwrap();
    let mut older = spirv().option("target_env", "vulkan1.0").build().unwrap();
    let counts = |env: &mut CompilerEnv, path: PathBuf| {
        env.reset_to(path).unwrap();
        (env.observe("opcode_counts").unwrap(), env.observe_as::<Vec<u8>>("binary").unwrap()[..8].to_vec())
    };
    let expected = counts(&mut env, folder.join("hash.spv"));
    for (name, contents) in forms {
        assert_eq!(counts(&mut env, folder.write(name, contents)), expected, "{name}");
    }
    assert_eq!(counts(&mut older, folder.join("windows.spvasm")), expected);
    assert_ne!(counts(&mut older, folder.join("hash.comp")), expected);
}

#[test]
fn glsl_takes_macros_and_headers() {
    let folder = Folder::new();
    folder.write("inc/twice.glsl", "uint twice(uint x) { return 2 * x; }\n");
    let included = "#extension GL_GOOGLE_include_directive : require\n#include \"twice.glsl\"";
    folder.write("src/a.comp", shader(included, "v[i] = twice(N) + STEP;"));
    let text = "sources = ['src/a.comp']\nflags = ['-Iinc', '-DN=3']\n\
        [kernel]\nglobal = ['N']\ntunables = { STEP = [10, 20] }\nargs = [{ name = 'v', type = 'uint', count = 'N' }]\n";
    let mut env = started(spirv(), folder.write("a.toml", text));
    assert_close(&outputs(&mut env)["v"], [16.0; 3]);
}

#[test]
fn a_bad_file_is_refused_by_name_and_cause() {
    let folder = Folder::new();
    compile_hash(&folder);
    let (binary, assembly) = (bytes(folder.join("hash.spv")), stock(&folder, "spirv-dis hash.spv"));
    let utf16 =
        |text: &str| [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let cases: [(_, Vec<u8>, _); 9] = [
        ("empty.spv", Vec::new(), "empty"),
        ("short.spv", binary[..binary.len() - 6].to_vec(), "cut short"),
        ("ends.spv", binary[..binary.len() - 4].to_vec(), "OpFunctionEnd"),
        ("text.spv", assembly.clone().into(), ".spvasm"),
        ("wide.comp", utf16(&folder.read("hash.comp")), "UTF-16"),
        ("typo.comp", shader("", "v[i] = oops;").into(), "'oops' : undeclared"),
        ("typo.spvasm", assembly.replace("OpIAdd", "OpAdd").into(), "OpAdd"),
        ("half.tcm", bytes(fixture("saxpy-and-total.tcm"))[..6000].to_vec(), "zip archive"),
        ("main.c", TINY_PROGRAM.into(), ".comp"),
    ];
    let mut env = spirv().build().unwrap();
    for (name, contents, cause) in cases {
        let error = env.reset_to(folder.write(name, contents)).unwrap_err();
        let said = error.to_string();
        assert!(
            error.kind() == ErrorKind::InvalidBenchmark && said.contains(name) && said.contains(cause),
            "{said}"
        );
    }
    env.reset_to(folder.join("hash.spv")).unwrap();
    let said = stderr(&folder.optgym(&["run", "hash.comp"]).output().unwrap());
    assert!(said.contains("pick the environment spirv-v0"), "{said}");
}

#[test]
fn a_manifest_that_does_not_suit_its_shader_is_refused() {
    let folder = Folder::new();
    let declarations =
        "layout(push_constant) uniform P { float by; };\nlayout(binding = 1) uniform U { vec4 u; };";
    let source = folder.write("a.comp", shader(declarations, "v[i] = uint(by + u.w);"));
    let cases = [
        ("local = [32]", "work-group size"),
        ("name = 'other'", "no entry point other"),
        ("args = [{ type = 'uint', value = 2 }]", "a float at byte 0"),
        ("args = [{ type = 'float', count = 3, binding = 1 }]", "takes 16 bytes"),
        (
            "args = [{ type = 'uint', count = 3 }, { type = 'uint', count = 3, binding = 0 }]",
            "binding 0 twice",
        ),
    ];
    for (line, cause) in cases {
        let error = refusal(manifest(&folder, &source, &format!("global = [64]\n{line}")));
        assert!(error.kind() == ErrorKind::InvalidBenchmark && error.message().contains(cause), "{error}");
    }
}

//! Recipes in format 2: how they are written, read, applied after edits, and checked.

use super::*;

fn stored() -> Project {
    let project = Project::gcc("-O2");
    project.write(RECIPE, std::fs::read(data("formats/recipe-2.toml")).unwrap());
    project
}

#[test]
#[ignore = "slow"]
fn a_seed_and_a_number_of_steps_give_one_recipe_anywhere() {
    for make in [Project::gcc, Project::clang] {
        let recipes = ["--jobs=1", "--jobs=3"].map(|jobs| {
            let project = make("");
            project.tune(&["--steps=50", "--seed=3", jobs]);
            project.read(RECIPE)
        });
        assert_eq!(recipes[0], recipes[1]);
        assert!(recipes[0].len() < 2000 && !recipes[0].contains("café"), "{}", recipes[0]);
    }
}

#[test]
fn a_recipe_in_format_2_keeps_opening_however_it_is_saved() {
    let project = stored();
    let (stock, text) = (project.build_stock(), project.read(RECIPE));
    assert_eq!(project.build(), "");
    let tuned = project.bytes("app.elf");
    assert!(project.size() < stock);
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for saved in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        project.write(RECIPE, saved);
        assert!(project.build().is_empty() && project.bytes("app.elf") == tuned);
    }
    for (saved, cause) in [
        (
            text.replace("compile =", "<<<<<<< HEAD\ncompile = ''\n=======\n>>>>>>> theirs\ncompile ="),
            "merge conflict",
        ),
        (text.replace("format_version = 2", "format_version = 4"), "upgrade"),
        (text.replace("compile =", "compiel ="), "compiel"),
    ] {
        project.write(RECIPE, &saved);
        assert_has(&project.build(), &["app.elf is linked without its recipe", cause]);
        assert_eq!(project.size(), stock);
        assert_has(&project.refusal(&["--steps=1"]), &[cause]);
        assert_has(&project.refusal(&["--check"]), &[cause]);
        assert_eq!(project.read(RECIPE), saved);
    }
}

#[test]
#[ignore = "slow"]
fn a_recipe_outlives_edits_and_is_then_not_validated() {
    for project in [Project::gcc(""), Project::clang("")] {
        let result = project.tune(&["--steps=30", "--test", ON_ARM]);
        project.edit("frame.c", "crc16", "checksum");
        project.edit(
            "filter.c",
            "    filter->window[",
            "    if (is_broken(reading)) return 0;\n    filter->window[",
        );
        project.edit("filter.c", "static int32_t clamp", "int is_broken(int);\nstatic int32_t clamp");
        project.write("new.c", "int is_broken(int reading) { return reading == 20; }\n");
        project.edit("Makefile", "app.elf: ", "app.elf: new.o ");
        let stock = project.build_stock();
        assert_eq!(project.build(), "");
        assert!(2 * (stock - project.size()) > figure(&result, "stock") - figure(&result, "best"));
        assert!(!project.symbols().contains("is_broken"), "the new file is not tuned");
        assert_eq!(project.tune(&["--check"])["validated"], false);
        assert_eq!(project.tune(&["--check", "--test", ON_ARM])["validated"], true);
    }
}

#[test]
fn the_stock_artifact_is_kept_where_a_recipe_does_not_fit() {
    let project = stored();
    for (choices, extra, cause) in [
        ("compile = '-O3 -funroll-loops'", "", "tune again"),
        ("compile = '-fno-such-flag'", "", "-fno-such-flag"),
        ("compile = '-flto'", "-O1", "compile them again"),
    ] {
        let project = Project::gcc(extra);
        let stock = project.build_stock();
        project.set_recipe(choices);
        assert_has(&project.build(), &["app.elf is linked without its recipe", cause]);
        assert_eq!(project.size(), stock);
        assert_has(&project.refusal(&["--check"]), &["cannot be applied", cause]);
    }
    // An object that another tool has rewritten no longer has the code that its compiler saw.
    project.build();
    project.sh("arm-none-eabi-objcopy --redefine-sym board_write=put main.o; arm-none-eabi-objcopy --redefine-sym board_write=put board.o");
    project.sh(&project.build_line().replace("-sB", "-s"));
    assert_has(&project.symbols(), &[" put\n"]);
    project.assert_passes(ON_ARM);
}

#[test]
fn a_check_fails_for_each_of_its_reasons() {
    let mut project = stored();
    let bytes = figure(&project.tune(&["--check", "--test", ON_ARM]), "best");
    project.tune(&["--check", &format!("--max-bytes={bytes}")]);
    assert_has(&project.refusal(&["--check", &format!("--max-bytes={}", bytes - 1)]), &["1 over the limit"]);
    assert_has(&project.refusal(&["--check", "--test=false"]), &["the test fails"]);
    assert_has(&project.refusal(&["--check", "--recipe=other.toml"]), &["other.toml is missing"]);
    project.build = project.build.replace("-sB", "-s");
    assert_eq!(figure(&project.tune(&["--check"]), "best"), bytes);
    project.build = "make -sB".into();
    assert_has(&project.refusal(&["--check"]), &["app.elf is unused"]);
}

#[test]
fn objects_are_the_stock_ones_and_an_excluded_one_is_linked_as_it_is() {
    for project in [Project::gcc(""), Project::clang("")] {
        project.build_stock();
        let stock = ["main.o", "filter.o"].map(|name| project.bytes(name));
        let result = project.tune(&["--steps=2", "--exclude=filt*.c"]);
        assert_eq!(result["left_alone"], serde_json::json!({ "filter.c": "it is excluded" }));
        project.build();
        assert!(project.bytes("main.o").starts_with(&stock[0]) && project.bytes("filter.o") == stock[1]);
        assert!(project.symbols().contains("filter_reset") && !project.symbols().contains("frame_encode"));
    }
}

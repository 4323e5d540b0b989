//! What a tuned artifact keeps, whatever its recipe says. The recipes here are written by hand, to be rash.

use super::*;

const MERGED: &str = "passes = 'Oz-least-inlining'\ncompile = '-flto -disable-machine-licm'";
const GCC_LTO: &str = "compile = '-Os -flto -fno-data-sections'";

fn both() -> [(Project, &'static str); 2] {
    [(Project::gcc("-O2"), GCC_LTO), (Project::clang(""), MERGED)]
}

/// Applies the choices, which must save something and leave the program right.
#[track_caller]
fn apply(project: &Project, choices: &str) {
    let stock = project.build_stock();
    project.set_recipe(choices);
    assert_eq!(project.build(), "");
    assert!(project.size() < stock);
    project.assert_passes(ON_ARM);
}

#[test]
fn a_vector_table_that_plain_lto_drops_is_kept() {
    for (project, choices) in both() {
        apply(&project, choices);
        assert_has(&project.symbols(), &[" vectors\n", " fault"]);
        project.sh(&project.build.replace("{CC}", &format!("{} -flto", project.compiler)));
        assert!(!project.symbols().contains(" fault"));
    }
}

#[test]
fn an_object_that_the_script_places_by_name_stays_there() {
    for (project, choices) in both() {
        project.edit("Makefile", "main.o board.o libframe.a", "main.o board.o frame.o filter.o");
        project.edit("link.ld", "    .text :", "    .fast : { *filter.o(.text*) }\n    .text :");
        apply(&project, choices);
        let symbols = project.symbols();
        assert!(
            symbols.lines().any(|line| line.contains(".fast") && line.ends_with(" filter_add")),
            "{symbols}"
        );
        assert_has(&project.tune(&["--steps=1"])["left_alone"]["filter.c"].to_string(), &["by name"]);
    }
}

#[test]
fn code_in_ram_is_not_made_to_call_flash() {
    for (project, choices) in [
        (Project::gcc(""), "compile = '-flto -fno-inline'"),
        (Project::clang(""), "passes = 'sroa instcombine simplifycfg'"),
    ] {
        project.edit(
            "filter.c",
            "int16_t filter_add(",
            "__attribute__((section(\".ram\"), noinline)) int16_t filter_add(",
        );
        project.edit("link.ld", "    .text :", "    .ram : { *(.ram) }\n    .text :");
        let stock = project.build_stock();
        project.set_recipe(choices);
        assert_has(&project.build(), &["without its recipe", "from .ram"]);
        assert_eq!(project.size(), stock);
    }
}

#[test]
fn wrapped_assigned_and_weak_symbols_bind_as_they_did() {
    for (mut project, choices) in both() {
        project.build = project
            .build
            .replace("EXTRA='", "EXTRA='-Wl,--wrap=filter_reset -Wno-unused-command-line-argument ");
        project.edit("frame.c", "static uint16_t crc16", "__attribute__((weak)) int limit(void) { return 0; }\nint ask(void) { return limit(); }\nstatic uint16_t crc16");
        project.write(
            "limit.s",
            ".syntax unified\n.thumb\n.globl limit\n.thumb_func\nlimit: movs r0, #1\nbx lr\n\
             .weak handler\n.thumb_func\nhandler: movs r0, #0\nbx lr\n.section .vectors, \"a\"\n.globl table\ntable: .word handler\n",
        );
        project.edit("Makefile", "app.elf: ", "%.o: %.s\n\t$(CC) $(TARGET) -c $<\n\napp.elf: limit.o ");
        project.edit(
            "main.c",
            "int main(void) {",
            "static int wraps;\nint ask(void);\nextern int (*table)(void);\nint handler(void) { return 1; }\nvoid __real_filter_reset(struct filter *);\n\
             __attribute__((used)) void __wrap_filter_reset(struct filter *f) { wraps++; __real_filter_reset(f); }\n\
             int main(void) {",
        );
        project.write("rom.c", "int in_rom(void) { return 0; }\n");
        project.edit("Makefile", "app.elf: ", "app.elf: rom.o ");
        project.edit("link.ld", "SECTIONS", "in_rom = limit;\nSECTIONS");
        project.edit(
            "main.c",
            "    print(\"sum",
            "    int in_rom(void);\n    if (wraps == 1 && ask() == 1 && in_rom() && table()) print(\"sum",
        );
        apply(&project, choices);
    }
}

#[test]
fn of_two_strong_definitions_the_first_is_still_the_one_that_is_called() {
    for (project, choices) in both() {
        project.write(
            "first.s",
            ".syntax unified\n.thumb\n.globl limit\n.thumb_func\nlimit: movs r0, #1\nbx lr\n",
        );
        project.write("second.c", "int limit(void) { return 0; }\n");
        let rule =
            "%.o: %.s\n\t$(CC) $(TARGET) -c $<\n\nLDFLAGS += -Wl,-z,muldefs\napp.elf: first.o second.o ";
        project.edit("Makefile", "app.elf: ", rule);
        project.edit("main.c", "    print(\"sum", "    int limit(void);\n    if (limit()) print(\"sum");
        apply(&project, choices);
        assert_has(&project.tune(&["--steps=1"])["left_alone"]["second.c"].to_string(), &["limit"]);
    }
}

#[test]
fn gcc_keeps_out_of_lto_what_reads_a_return_address_and_what_that_overrides() {
    let project = Project::gcc("-O2");
    project.write(
        "caller.c",
        "void *caller(void) { return __builtin_return_address(0); }\nint limit(void) { return 1; }\n",
    );
    project.write(
        "ask.c",
        "__attribute__((weak)) int limit(void) { return 0; }\nint ask(void) { return limit(); }\n",
    );
    project.edit("Makefile", "app.elf: ", "app.elf: ask.o caller.o ");
    project.edit(
        "main.c",
        "    print(\"sum",
        "    void *caller(void);\n    int ask(void);\n    if (caller() != caller() && ask()) print(\"sum",
    );
    apply(&project, GCC_LTO);
    assert_has(&project.symbols(), &[" ask\n"]);
}

#[test]
fn no_section_appears_that_the_script_does_not_place() {
    let project = Project::gcc("");
    project.edit("link.ld", "*(.data*)", "*(.data.*)");
    project.set_recipe(GCC_LTO);
    project.edit("link.ld", ".data :", ".ram :");
    assert_has(&project.build(), &["has the section .data, which the linker script does not place"]);
}

#[test]
fn a_function_that_only_assembly_calls_keeps_its_arguments() {
    let project = Project::clang("");
    project.edit(
        "frame.c",
        "size_t varint_put(",
        "__attribute__((noinline)) int second(int a, int b) { return b; }\nsize_t varint_put(",
    );
    project.edit(
        "main.c",
        "int main(void) {",
        "int second(int, int);\n__attribute__((naked)) static int by_hand(void) { __asm__(\"movs r0, #1; movs r1, #2; b second\"); }\nint main(void) {",
    );
    project.edit("main.c", "    print(\"sum", "    if (second(0, bytes) && by_hand() == 2) print(\"sum");
    apply(&project, MERGED);
}

#[test]
fn functions_with_their_own_options_are_linked_with_the_rest() {
    let project = Project::clang("-g");
    let own = "noinline = 'crc16 random_bits print'\n[artifact.functions]\ncrc16 = '-disable-lsr gvn'\n\
        random_bits = '-disable-lsr'\nprint = '-disable-machine-sink optsize'\nvanished = 'gvn -disable-cgp'";
    apply(&project, &format!("{MERGED}\n{own}"));
    assert_has(&project.symbols(), &["crc16.llvm.", "print.llvm.", "seed.llvm."]);
}

#[test]
fn a_flag_for_one_function_does_not_undo_those_of_its_command() {
    let project = Project::gcc("-fno-strict-aliasing");
    let code = "void *memset(void *to, int byte, size_t n) { for (size_t i = 0; i < n; i++) ((char *)to)[i] = byte; return to; }\n\
        int pun(int *a, float *b) { *a = 1; *b = 0; return *a; }\n";
    project.edit("filter.c", "void filter_reset(", &format!("{code}void filter_reset("));
    project.edit(
        "main.c",
        "int main(void) {",
        "void *memset(void *, int, size_t);\nint pun(int *, float *);\nint main(void) {",
    );
    project.edit(
        "main.c",
        "    print(\"sum",
        "    memset(frame, 1, 4);\n    if (pun((int *)&seed, (float *)&seed) == 0) print(\"sum",
    );
    let stock = project.build_stock();
    let before = project.bytes("app.elf");
    project.set_recipe("[artifact.functions]\nmemset = '-fno-gcse'\npun = '-fno-gcse'\nframe_decode = '-fno-tree-loop-optimize -fno-move-loop-invariants'\nmain = '-fno-move-loop-invariants'");
    assert_eq!(project.build(), "");
    assert!(project.size() <= stock && project.bytes("app.elf") != before);
    project.assert_passes(ON_ARM);
}

#[test]
fn a_unit_whose_flags_add_a_pass_is_left_alone() {
    let project = Project::clang("");
    project.write(
        "Makefile",
        project.read("Makefile") + "frame.o: CFLAGS += -Xclang -fmerge-functions\nfilter.o: CFLAGS += -O0\n",
    );
    let result = project.tune(&["--steps=4", "--test", ON_ARM]);
    assert_has(&result["left_alone"]["frame.c"].to_string(), &["mergefunc"]);
    assert_has(&result["left_alone"]["filter.c"].to_string(), &["-O0"]);
    assert_has(&project.read(RECIPE), &["left_alone = [\"frame.c\"]"]);
}

#[test]
fn what_gives_something_up_is_only_advice() {
    let project = Project::new("gcc", "{CC} -Os main.c board.c frame.c filter.c -o app", "app");
    let result = project.tune(&["--steps=4"]);
    let advice = result["advice"]
        .as_array()
        .unwrap()
        .iter()
        .find(|each| each["flags"][0] == "-fno-asynchronous-unwind-tables");
    assert!(figure(advice.unwrap(), "saves") > 0);
    assert_has(
        &project.sh("readelf --debug-dump=frames app"),
        &[&format!("pc={}", &project.sh("nm app | grep ' main$'")[..16])],
    );
}

#[test]
fn a_program_that_fits_its_memory_only_when_tuned_is_linked() {
    for (project, choices) in both() {
        apply(&project, choices);
        project.edit(
            "link.ld",
            "    . = 0x20000000;",
            &format!(
                "    ASSERT(. <= 0x08000000 + {}, \"flash is full\")\n    . = 0x20000000;",
                project.size()
            ),
        );
        assert_eq!(project.build(), "");
        project.assert_passes(ON_ARM);
        assert_has(
            &stderr(&project.shell(&project.build_line()).env("OPTGYM_RECIPE", "off").output().unwrap()),
            &["flash is full"],
        );
    }
}

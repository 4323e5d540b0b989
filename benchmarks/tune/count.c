/* A plugin for qemu that prints how many instructions a program of one thread ran. Distributions leave out
 * qemu's header, so the few functions that it needs are declared here. */
#include <stdint.h>
#include <stdio.h>

typedef uint64_t Id;
typedef struct Block Block;

size_t qemu_plugin_tb_n_insns(const Block *);
void qemu_plugin_register_vcpu_tb_trans_cb(Id, void (*)(Id, Block *));
void qemu_plugin_register_vcpu_tb_exec_cb(Block *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_atexit_cb(Id, void (*)(Id, void *), void *);

int qemu_plugin_version = VERSION;

static unsigned long long total;

static void on_run(unsigned cpu, void *instructions) {
    total += (uintptr_t)instructions;
}

static void on_translation(Id id, Block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void on_end(Id id, void *unused) {
    fprintf(stderr, "%llu\n", total);
}

int qemu_plugin_install(Id id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}

/* A plugin for qemu that counts the instructions of all threads, and prints the count at the end.
 * Debian has no header for plugins, so this declares what it uses of version 1 of that interface.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    READS_NO_REGISTERS = 0
};

/* A run of instructions that ends at a branch. */
typedef struct block block;

size_t qemu_plugin_tb_n_insns(const block *run);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*call)(uint64_t, block *));
void qemu_plugin_register_vcpu_tb_exec_cb(block *run, void (*call)(unsigned, uintptr_t), int flags,
                                          uintptr_t argument);
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*call)(uint64_t, void *),
                                    void *argument);
EXPORTED int qemu_plugin_install(uint64_t plugin, const void *about, int argc, char **argv);

EXPORTED int qemu_plugin_version = 1;

static _Atomic uint64_t executed;

static void count(unsigned thread, uintptr_t instructions)
{
    (void)thread;
    executed += instructions;
}

static void watch(uint64_t plugin, block *run)
{
    (void)plugin;
    qemu_plugin_register_vcpu_tb_exec_cb(run, count, READS_NO_REGISTERS,
                                         qemu_plugin_tb_n_insns(run));
}

static void print_count(uint64_t plugin, void *unused)
{
    (void)plugin, (void)unused;
    printf("%" PRIu64 "\n", (uint64_t)executed);
    fflush(stdout);
}

int qemu_plugin_install(uint64_t plugin, const void *about, int argc, char **argv)
{
    (void)about, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch);
    qemu_plugin_register_atexit_cb(plugin, print_count, NULL);
    return 0;
}

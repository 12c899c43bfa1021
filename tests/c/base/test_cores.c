/* The default number of threads and the limits of control groups, on stand-ins for /proc and /sys.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/cores.h"
#include "base/memory.h"
#include "base/system.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

enum {
    MACHINE = 64
};

#ifdef __APPLE__
extern char **environ;
#endif

#define WHOLE_MACHINE "ffffffff,ffffffff"

static void put(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

/* `variable` follows two that only look like a launcher's. */
static void put_process(const char *number, int parent, const char *mask, const char *variable)
{
    char path[64];
    char text[256];
    (void)snprintf(path, sizeof path, "proc/%s/status", number);
    (void)snprintf(text, sizeof text,
                   "Name:\tpython\nPPid:\t%d\nCpus_allowed:\t%s\nCpus_allowed_list:\t1\n", parent,
                   mask);
    put(path, text);
    (void)snprintf(path, sizeof path, "proc/%s/environ", number);
    int size = snprintf(text, sizeof text, "MY_LOCAL_WORLD_SIZE=2%cLOCAL_WORLD_SIZES=2%c%s", 0, 0,
                        variable);
    scratch_write(path, text, (size_t)size + 1);
}

/* With `variables`, a list of NAME=VALUE, as the whole environment. */
static int threads_with(int own, const char *variables)
{
    char text[256];
    (void)snprintf(text, sizeof text, "%s", variables);
    char *entries[8] = {0};
    char *rest = text;
    for (size_t i = 0; rest; i++)
        entries[i] = strsep(&rest, " ");
    char **usual = environ;
    environ = entries;
    af_cores cores = af_cores_find(".", MACHINE, own);
    environ = usual;
    return af_cores_share(&cores);
}

static void slurm_divides_only_among_tasks_that_run(void **state)
{
    (void)state;
    const struct {
        int own;
        int threads;
        const char *variables;
    } cases[] = {
        {64, 64, "SLURM_NTASKS_PER_NODE=8 SLURM_TASKS_PER_NODE=8 SLURM_CPUS_ON_NODE=64"},
        {64, 64, "SLURM_NTASKS_PER_NODE=8 SLURM_STEP_TASKS_PER_NODE=1(x2)"},
        {64, 8, "SLURM_STEP_TASKS_PER_NODE=8"},
        {8, 8, "SLURM_STEP_TASKS_PER_NODE=8 SLURM_CPUS_ON_NODE=64"},
        {16, 4, "SLURM_STEP_TASKS_PER_NODE=4 SLURM_CPUS_ON_NODE=16"},
        {64, 16, "SLURM_STEP_TASKS_PER_NODE=4(x2),2,1(x3) SLURM_NODEID=1"},
        {64, 32, "SLURM_STEP_TASKS_PER_NODE=4(x2),2,1(x3) SLURM_NODEID=2"},
        {64, 64, "SLURM_STEP_TASKS_PER_NODE=4(x2),2,1(x3) SLURM_NODEID=5"},
        {64, 64, "SLURM_STEP_TASKS_PER_NODE=4 SLURM_NODEID=1"},
        {64, 64, "SLURM_STEP_TASKS_PER_NODE=-,(x"},
        {64, 1, "SLURM_STEP_TASKS_PER_NODE=128"},
        {64, 8, "SLURM_STEP_TASKS_PER_NODE=8 LOCAL_WORLD_SIZE=8"},
        {64, 16, "SLURM_NTASKS_PER_NODE=8 SLURM_STEP_TASKS_PER_NODE=1 LOCAL_WORLD_SIZE=4"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++)
        assert_int_equal(threads_with(cases[i].own, cases[i].variables), cases[i].threads);
}

static void ranks_share_their_launchers_cores_however_it_binds_them(void **state)
{
    (void)state;
    const char *launchers[] = {"LOCAL_WORLD_SIZE=8", "OMPI_COMM_WORLD_LOCAL_SIZE=8"};
    for (size_t i = 0; i < AF_COUNT(launchers); i++) {
        /* A DataLoader's worker, its rank, the launcher and a shell. */
        put_process("self", 30, "f", launchers[i]);
        put_process("30", 20, "f", launchers[i]);
        put_process("20", 10, WHOLE_MACHINE, "");
        put_process("10", 0, WHOLE_MACHINE, "");
        assert_int_equal(threads_with(64, launchers[i]), 8);
        assert_int_equal(threads_with(32, launchers[i]), 8); /* bound to a NUMA node */
        assert_int_equal(threads_with(8, launchers[i]), 8);  /* to cores of its own */
        assert_int_equal(threads_with(4, launchers[i]), 4);  /* to one cache's cores */
        put_process("20", 10, "000000ff,000000ff", "");      /* the launcher, under taskset */
        assert_int_equal(threads_with(16, launchers[i]), 2);
        assert_int_equal(threads_with(8, launchers[i]), 2);
        scratch_remove("proc");
        assert_int_equal(threads_with(32, launchers[i]), 4);
    }
}

static void version_1_limits_count_from_the_group_and_its_ancestors(void **state)
{
    (void)state;
    put("proc/self/cgroup",
        "5:cpuset:/other\n4:cpuacct,cpu:/pod/a:b\n3:blkio,memory:/pod/a:b\n0::/\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "1000\n");
    put("sys/fs/cgroup/cpu/pod/a:b/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/pod/a:b/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/memory/pod/a:b/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(threads_with(64, ""), 64);
    put("sys/fs/cgroup/cpu/pod/cpu.cfs_quota_us", "575000\n");
    put("sys/fs/cgroup/cpu/pod/cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/memory/pod/memory.limit_in_bytes", "8589934592\n");
    assert_int_equal(threads_with(64, ""), 12);
    assert_int_equal(threads_with(4, ""), 4);
    assert_int_equal(threads_with(64, "LOCAL_WORLD_SIZE=4"), 3);
    assert_int_equal(af_group_memory("."), 8 * AF_GIB);
}

static void a_container_finds_its_limits_at_the_top(void **state)
{
    (void)state;
    put("proc/self/cgroup", "4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    assert_int_equal(threads_with(64, ""), 2);
    assert_int_equal(af_group_memory("."), AF_GIB);
}

static void version_2_limits_count_likewise(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/job/step\n");
    put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/job/step/memory.max", "max\n");
    assert_int_equal(threads_with(64, ""), 64);
    assert_int_equal(af_group_memory("."), INT64_MAX);
    put("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/job/memory.max", "1073741824\n");
    assert_int_equal(threads_with(64, ""), 3);
    assert_int_equal(af_group_memory("."), AF_GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(slurm_divides_only_among_tasks_that_run),
        scratch_test(ranks_share_their_launchers_cores_however_it_binds_them),
        scratch_test(version_1_limits_count_from_the_group_and_its_ancestors),
        scratch_test(a_container_finds_its_limits_at_the_top),
        scratch_test(version_2_limits_count_likewise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

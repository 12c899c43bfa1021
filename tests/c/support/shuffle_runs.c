#include "support/shuffle_runs.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "array/zarr/document.h"
#include "base/arithmetic.h"
#include "base/random.h"
#include "dataset/file.h"
#include "interposer/disk_faults.h"

enum {
    A_ROWS = 40,
    B_ROWS = 20,
    DATASET_ROWS = 30,
    GENES = 160,
    NAME_SIZE = 8,
    OPEN_FOLDERS = 16,
};

/* Here, so that tests which do without the interposer link too. */
disk_fault_plan disk_faults;

static void write_file(const char *store, const char *node, const char *name, af_bytes bytes)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s/%s", store, node, name);
    scratch_write(path, bytes.data, bytes.size);
}

static void write_group(const char *store, const char *node, const char *attributes)
{
    write_file(store, node, ".zgroup", af_text_bytes("{\"zarr_format\":2}"));
    write_file(store, node, ".zattrs", af_text_bytes(attributes));
}

static void write_array(const char *store, const char *node, const char *dtype, int length,
                        const void *items)
{
    char text[256];
    (void)snprintf(text, sizeof text,
                   "{\"zarr_format\":2,\"shape\":[%d],\"chunks\":[%d],\"dtype\":\"%s8\",\"order\":"
                   "\"C\",\"compressor\":null,\"filters\":null,\"fill_value\":null}",
                   length, length, dtype);
    write_file(store, node, ".zarray", af_text_bytes(text));
    write_file(store, node, "0", (af_bytes){items, (size_t)length * 8});
}

static void write_names(const char *store, const char *frame, char letter, int count)
{
    char names[GENES][NAME_SIZE] = {0};
    for (int i = 0; i < count; i++)
        (void)snprintf(names[i], NAME_SIZE, "%c%u", letter, (unsigned)i % GENES);
    write_group(store, frame,
                "{\"encoding-type\":\"dataframe\",\"encoding-version\":\"0.2.0\","
                "\"_index\":\"_index\",\"column-order\":[]}");
    char node[32];
    (void)snprintf(node, sizeof node, "%s/_index", frame);
    write_array(store, node, "|S", count, names);
}

static void write_input(const char *store, int rows, bool by_column)
{
    static double values[A_ROWS * GENES];
    static int64_t indices[A_ROWS * GENES];
    int64_t indptr[GENES + 1];
    int width = by_column ? rows : GENES;
    int lines = by_column ? GENES : rows;
    for (int i = 0; i < rows * GENES; i++) {
        values[i] = (double)(1 + af_random_below((uint64_t)rows, (uint64_t)i, 9));
        indices[i] = i % width;
    }
    for (int64_t line = 0; line <= lines; line++)
        indptr[line] = line * width;
    char text[256];
    (void)snprintf(text, sizeof text,
                   "{\"encoding-type\":\"%s_matrix\",\"encoding-version\":\"0.1.0\","
                   "\"shape\":[%d,%d]}",
                   by_column ? "csc" : "csr", rows, GENES);
    write_group(store, "", "{\"encoding-type\":\"anndata\",\"encoding-version\":\"0.1.0\"}");
    write_group(store, "X", text);
    write_array(store, "X/data", "<f", rows * GENES, values);
    write_array(store, "X/indices", "<i", rows * GENES, indices);
    write_array(store, "X/indptr", "<i", lines + 1, indptr);
    write_names(store, "obs", store[0], rows);
    write_names(store, "var", 'g', GENES);
}

int shuffle_enter(void **state)
{
    disk_faults = (disk_fault_plan){0};
    if (access("/dev/shm", W_OK) == 0 && setenv("TMPDIR", "/dev/shm", 1) != 0)
        return -1;
    if (scratch_enter(state) != 0)
        return -1;
    write_input("a.zarr", A_ROWS, false);
    write_input("b.zarr", B_ROWS, true);
    return mkdir("place", 0700);
}

shuffle_run plan_creation(void)
{
    return (shuffle_run){
        .inputs = {{.path = "a.zarr"}, {.path = "b.zarr"}},
        .count = 2,
        .options = {.has_seed = true,
                    .seed = 7,
                    .dataset_rows = DATASET_ROWS,
                    .memory = 64 * AF_KIB,
                    .threads = 1},
    };
}

shuffle_run plan_append(void)
{
    annfeed_error error;
    shuffle_run run = plan_creation();
    run.count = 1;
    assert_succeeds(run_shuffle(&run, &error));
    run.inputs[0] = run.inputs[1];
    run.options.append = true;
    return run;
}

annfeed_status run_shuffle(shuffle_run *run, annfeed_error *error)
{
    return annfeed_shuffle(run->inputs, run->count, OUTPUT, &run->options, &run->summary, error);
}

bool kill_shuffle(shuffle_run *run, long step, const char *path)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        disk_faults = (disk_fault_plan){.step = step, .path = path, .kills = true};
        _exit((int)run_shuffle(run, NULL));
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL)
        return true;
    assert_int_equal(ending, 0);
    return false;
}

/* nftw passes no context. */
static struct {
    size_t root_size;
    const char *target;
    uint64_t sum;
} walk;

static int add_to_digest(const char *path, const struct stat *facts, int kind, struct FTW *position)
{
    (void)facts, (void)position;
    uint64_t hash = af_hash(0, af_text_bytes(path + walk.root_size));
    if (kind == FTW_F) {
        FILE *file = fopen(path, "rb");
        assert_non_null(file);
        static uint8_t bytes[64 * AF_KIB];
        while (!feof(file)) {
            hash = af_hash(hash, (af_bytes){bytes, fread(bytes, 1, sizeof bytes, file)});
            assert_false(ferror(file));
        }
        assert_int_equal(fclose(file), 0);
    }
    walk.sum += hash;
    return 0;
}

uint64_t digest(const char *path)
{
    walk.root_size = strlen(path);
    walk.sum = 0;
    assert_int_equal(nftw(path, add_to_digest, OPEN_FOLDERS, FTW_PHYS), 0);
    return walk.sum;
}

uint64_t digest_collection(void)
{
    annfeed_error error;
    annfeed_file *file;
    if (!exists(OUTPUT))
        return 0;
    if (!exists(OUTPUT "/zarr.json")) {
        assert_fails_with(annfeed_file_open(OUTPUT, &file, &error), ANNFEED_ERROR_FORMAT,
                          "run the same command again");
        return 0;
    }
    af_node root;
    assert_succeeds(annfeed_file_open(OUTPUT, &file, &error));
    assert_succeeds(af_tree_node(file->tree, "", "", &root, &error));
    uint64_t hash = af_hash(0, af_text_bytes(af_json_show(root.attributes)));
    for (size_t i = 0; i < annfeed_file_dataset_count(file); i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, OUTPUT "/%s", annfeed_file_dataset_name(file, i));
        hash = af_hash(hash + digest(path), af_text_bytes(path));
    }
    af_node_free(&root);
    annfeed_file_free(file);
    return hash;
}

static int link_entry(const char *path, const struct stat *facts, int kind, struct FTW *position)
{
    (void)facts, (void)position;
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s%s", walk.target, path + walk.root_size);
    return kind == FTW_D ? mkdir(copy, 0700) : link(path, copy);
}

void link_tree(const char *from, const char *to)
{
    if (exists(to))
        scratch_remove(to);
    walk.root_size = strlen(from);
    walk.target = to;
    assert_int_equal(nftw(from, link_entry, OPEN_FOLDERS, FTW_PHYS), 0);
}

bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

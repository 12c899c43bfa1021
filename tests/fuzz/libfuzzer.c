/* What libFuzzer calls. FUZZ_TARGET names the target, whose seeds are put in the folder
 * FUZZ_CORPUS. Without a name, the program lists the targets. */
#include <stdio.h>

#include "fuzz/fuzz.h"
#include "support/scratch_dir.h"

int LLVMFuzzerInitialize(int *argument_count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const fuzz_target *target;

static void write_seeds(const char *folder, const char *kind, const af_values *seeds)
{
    annfeed_values view = af_values_view(seeds);
    for (int i = 0; i < view.length; i++) {
        char *path = af_format("%s/%s-%d", folder, kind, i);
        fuzz_require(path);
        scratch_write(path, af_item(&view, i).data, af_item(&view, i).size);
        free(path);
    }
}

int LLVMFuzzerInitialize(int *argument_count, char ***arguments)
{
    (void)argument_count, (void)arguments;
    const char *name = getenv("FUZZ_TARGET");
    const char *folder = getenv("FUZZ_CORPUS");
    for (size_t i = 0; FUZZ_TARGETS[i]; i++) {
        if (!name)
            puts(FUZZ_TARGETS[i]->name);
        else if (strcmp(name, FUZZ_TARGETS[i]->name) == 0)
            target = FUZZ_TARGETS[i];
    }
    if (name && !target)
        fprintf(stderr, "there is no target named %s\n", name);
    if (!target)
        exit(name ? EXIT_FAILURE : EXIT_SUCCESS);
    if (folder) {
        fuzz_seeds seeds = fuzz_make_seeds(target);
        write_seeds(folder, "sound", &seeds.sound);
        write_seeds(folder, "faulty", &seeds.faulty);
        fuzz_free_seeds(&seeds);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run((af_bytes){data, size});
    return 0;
}

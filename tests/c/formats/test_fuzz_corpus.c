/* Replays each fuzz target's seeds, and seeded mutations of them. */
#include "fuzz/fuzz.h"
#include "support/kernel_sets.h"

enum {
    MUTATIONS = 400 /* for each target */
};

/* From a block of exactly its size. */
static bool run_copy(const fuzz_target *target, af_bytes input)
{
    uint8_t *copy = exact_copy(input.data, input.size);
    bool taken = target->run((af_bytes){copy, input.size});
    free(copy);
    return taken;
}

static void assert_outcomes(const fuzz_target *target, const af_values *seeds, bool expected)
{
    annfeed_values view = af_values_view(seeds);
    assert_true(view.length > 0);
    for (int i = 0; i < view.length; i++) {
        if (run_copy(target, af_item(&view, i)) != expected)
            fail_msg("%s seed %d was %s", expected ? "sound" : "faulty", i,
                     expected ? "refused" : "taken");
    }
}

static bool run_mutation(const fuzz_target *target, af_bytes seed)
{
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff, '9', '"', '['};
    uint8_t *bytes = exact_copy(seed.data, seed.size);
    for (size_t changes = 1 + draw_below(3); changes > 0; changes--) {
        size_t at = draw_below(seed.size);
        size_t from = draw_below(seed.size);
        size_t kind = draw_below(8);
        if (kind == 0)
            seed.size = at + 1;
        else if (kind == 1)
            memmove(bytes + at, bytes + from, af_min_size(8, seed.size - af_max_size(at, from)));
        else if (kind < 5)
            bytes[at] = edges[draw_below(sizeof edges)];
        else
            bytes[at] ^= (uint8_t)(1 << draw_below(8));
    }
    bool taken = run_copy(target, (af_bytes){bytes, seed.size});
    free(bytes);
    return taken;
}

static void replay(void **state)
{
    const fuzz_target *target = *state;
    fuzz_seeds seeds = fuzz_make_seeds(target);
    assert_outcomes(target, &seeds.sound, true);
    assert_outcomes(target, &seeds.faulty, false);
    annfeed_values sound = af_values_view(&seeds.sound);
    size_t taken = 0;
    for (int64_t i = 0; i < MUTATIONS; i++)
        taken += run_mutation(target, af_item(&sound, i % sound.length));
    assert_in_range(taken, 1, MUTATIONS - 1);
    fuzz_free_seeds(&seeds);
}

int main(void)
{
    int failures = 0;
    for (const fuzz_target *const *target = FUZZ_TARGETS; *target; target++) {
        struct CMUnitTest test = {(*target)->name, replay, .initial_state = (void *)*target};
        failures += _cmocka_run_group_tests(test.name, &test, 1, NULL, NULL);
    }
    return failures;
}

/* Spill files give back what they were given: in each form, and wherever they are kept. */
#include <math.h>
#include <unistd.h>

#include "base/random.h"
#include "extsort/spill.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

enum {
    ITEMS = 10000,
    BUCKETS = 3,
    PACKETS = 24
};

static size_t below(uint64_t seed, uint64_t turn, size_t end)
{
    return (size_t)af_random_below(seed, turn, (int64_t)end);
}

static uint32_t bits_of(float value)
{
    return af_load32(&value);
}

/* One item in `rarity` is one that a byte cannot stand for, or only just. */
static void draw(af_small_kind kind, uint64_t seed, uint64_t rarity, uint32_t *items, size_t count)
{
    const uint32_t odd[] = {254,
                            255,
                            256,
                            UINT32_MAX,
                            bits_of(-0.F),
                            bits_of(NAN),
                            bits_of(-1),
                            bits_of(0.5F),
                            bits_of(255),
                            bits_of(256),
                            bits_of(-.25F),
                            bits_of(0x1p23F),
                            1,
                            bits_of(1e30F),
                            bits_of(INFINITY),
                            bits_of(-0x1p23F)};
    for (size_t i = 0; i < count; i++) {
        uint32_t small = (uint32_t)below(seed, i, 256);
        items[i] = kind == AF_SMALL_FLOAT          ? bits_of((float)small)
                   : kind == AF_SMALL_GAP && i > 0 ? items[i - 1] + small
                                                   : small;
        if (below(seed + 1, i, rarity) == 0)
            items[i] = odd[below(seed + 2, i, AF_COUNT(odd))];
    }
}

static void small_numbers_come_back_bit_for_bit_from_any_place(void **state)
{
    (void)state;
    static uint32_t items[ITEMS], found[ITEMS + 1];
    static uint8_t stored[2 * ITEMS];
    for (uint64_t seed = 0; seed < 600; seed += 3) {
        af_small_kind kind = (af_small_kind)(1 + seed / 3 % 3);
        size_t count = 200 + below(seed, 0, ITEMS - 200);
        draw(kind, seed, 30 + seed * seed, items, count);
        af_bytes bytes = {stored, af_small_write(kind, items, count, stored)};
        assert_in_range(bytes.size, count, count * 3 / 2 + 40);
        size_t first = seed % 2 ? below(seed, 1, count) : 0;
        size_t end = seed % 2 ? first + 1 + below(seed, 2, count - first) : count;
        found[end - first] = 7;
        assert_true(af_small_read(kind, bytes, count, first, end, found));
        assert_memory_equal(found, items + first, (end - first) * sizeof *items);
        assert_int_equal(found[end - first], 7);
        bytes.size--;
        assert_false(af_small_read(kind, bytes, count, 0, count, found));
    }
    draw(AF_SMALL_FLOAT, 0, 1, items, ITEMS);
    assert_int_equal(af_small_write(AF_SMALL_FLOAT, items, ITEMS, stored), 0);
}

/* Every other packet has too many large numbers, and is compressed instead. */
static void draw_packet(int64_t number, uint32_t *items)
{
    draw(AF_SMALL_GAP, 3 * (uint64_t)number, number % 2 ? 100 : 1, items + 1, ITEMS - 1);
    items[0] = (uint32_t)number;
}

static annfeed_status add_packet(void *writer, int64_t number, af_thread_tools *tools,
                                 annfeed_error *error)
{
    uint32_t items[ITEMS];
    draw_packet(number, items);
    AF_TRY(af_spill_pack_as(tools, items, ITEMS, ANNFEED_INT32, (af_packing){.small = AF_SMALL_GAP},
                            error));
    return af_spill_add(writer, tools, number % BUCKETS, error);
}

static af_spill *write_file(af_parallel *parallel, const char *name, af_spill_memory *memory)
{
    annfeed_error error;
    af_spill_writer *writer;
    af_spill *spill;
    assert_succeeds(af_spill_create(".", name, BUCKETS, &writer, &error));
    af_spill_place(writer, memory, true);
    assert_succeeds(af_parallel_run(parallel, PACKETS, add_packet, writer, &error));
    assert_succeeds(af_spill_finish(writer, af_text_bytes("note"), &error));
    assert_succeeds(af_spill_is_held(writer) ? af_spill_open_held(writer, &spill, &error)
                                             : af_spill_reopen(".", name, 4, &spill, &error));
    af_spill_writer_free(writer);
    return spill;
}

static void assert_whole(const af_spill *spill, af_thread_tools *tools)
{
    annfeed_error error;
    af_buffer list = {0};
    uint32_t seen = 0;
    assert_memory_equal(af_spill_note(spill).data, "note", 4);
    for (int64_t bucket = 0; bucket < BUCKETS; bucket++) {
        list.size = 0;
        assert_succeeds(af_spill_list(spill, bucket, &list, &error));
        for (size_t i = 0; i < list.size / sizeof(af_spill_packet); i++) {
            uint32_t found[ITEMS], expected[ITEMS];
            af_section section;
            assert_succeeds(
                af_spill_load(tools, (af_spill_packet *)list.data + i, &section, 1, &error));
            assert_succeeds(af_spill_unpack(tools, &section, 0, ITEMS, found, &error));
            assert_int_equal(found[0] % BUCKETS, bucket);
            assert_int_equal(section.small, found[0] % 2 ? AF_SMALL_GAP : AF_SMALL_NONE);
            draw_packet(found[0], expected);
            assert_memory_equal(found, expected, sizeof found);
            seen |= 1U << found[0];
        }
    }
    assert_int_equal(seen, (1U << PACKETS) - 1);
    af_buffer_free(&list);
}

static void files_stay_in_memory_until_one_does_not_fit(void **state)
{
    (void)state;
    annfeed_error error;
    af_parallel *parallel;
    af_spill_memory memory;
    assert_succeeds(af_parallel_create(4, NULL, &parallel, &error));
    af_spill_memory_map(4 * AF_MIB, &memory);
    af_spill_free(write_file(parallel, "measured", &memory));
    size_t size = memory.used;
    af_spill_memory_free(&memory);

    static const char *const names[] = {"held", "held too", "overflowing", "beyond"};
    af_spill *spills[AF_COUNT(names)];
    af_spill_memory_map(size * 5 / 2, &memory);
    for (size_t i = 0; i < AF_COUNT(names); i++)
        spills[i] = write_file(parallel, names[i], &memory);
    for (size_t i = 0; i < AF_COUNT(names); i++) {
        assert_int_equal(access(names[i], F_OK) == 0, i >= 2);
        assert_whole(spills[i], af_parallel_leader(parallel));
        af_spill_read_directly(spills[i]);
        assert_whole(spills[i], af_parallel_leader(parallel));
        af_spill_free(spills[i]);
    }
    af_spill_memory_free(&memory);
    af_parallel_free(parallel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_numbers_come_back_bit_for_bit_from_any_place),
        cmocka_unit_test_setup_teardown(files_stay_in_memory_until_one_does_not_fit, scratch_enter,
                                        scratch_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What one run of a shuffle leaves for another. The input is taken as a journal, which is also the
 * form of a claim, and with its hash added, as a worker's ticket. */
#include "base/random.h"
#include "collection/commit/journal.h"
#include "collection/commit/root.h"
#include "fuzz/fuzz.h"
#include "shuffle/cluster/ticket.h"

static bool read_journal(af_bytes input)
{
    af_store *store = fuzz_store(input);
    af_journal journal = {0};
    annfeed_error error;
    bool taken = af_journal_load(store, "", &journal, &error) == ANNFEED_OK;
    fuzz_require(taken == journal.exists);
    /* These are the names that a run deletes. */
    for (size_t i = 0; taken && i < journal.old.count; i++)
        fuzz_require(af_is_dataset(journal.old.items[i]) && !strchr(journal.old.items[i], '/'));
    for (int64_t i = 0; taken && i < journal.count; i++) {
        fuzz_require(journal.sizes[i] >= 0);
        fuzz_require(af_journal_owns(&journal, af_journal_dataset(&journal, i).text));
    }
    fuzz_require(!taken || !af_journal_owns(&journal, "dataset_"));
    af_journal_free(&journal);
    af_store_release(store);
    return taken;
}

static bool read_ticket(af_bytes input)
{
    af_buffer bytes = {0};
    uint64_t hash = af_hash(0, input);
    fuzz_append(&bytes, input);
    fuzz_append(&bytes, (af_bytes){(const uint8_t *)&hash, sizeof hash});
    af_ticket ticket;
    annfeed_error error;
    annfeed_ticket given = {.bytes = bytes.data, .size = bytes.size};
    bool taken = af_ticket_read(given, &ticket, &error) == ANNFEED_OK;
    fuzz_require(!taken || strlen(ticket.origin) < input.size);
    af_ticket_free(&ticket);
    af_buffer_free(&bytes);
    return taken;
}

static bool run(af_bytes input)
{
    bool is_journal = read_journal(input);
    return read_ticket(input) || is_journal;
}

static void seed(fuzz_seeds *seeds)
{
    const af_journal journals[] = {
        {.seed = 7, .count = 1, .sizes = (int64_t[]){0}, .scratch = ""},
        {true, true, UINT64_MAX, 1, 99, 2, 3, (int64_t[]){4096, 0, 0},
         (af_names){(char *[]){"dataset_0", "dataset_1"}, 2}, "/scratch/caf\xe9"},
    };
    for (size_t i = 0; i < AF_COUNT(journals); i++) {
        fuzz_succeeds(af_journal_save(".", AF_JOURNAL_FILE, &journals[i], NULL));
        fuzz_add_file(&seeds->sound, FUZZ_NO_SETTINGS, AF_JOURNAL_FILE);
    }
    uint8_t start[sizeof ANNFEED_VERSION + sizeof(af_ticket_numbers)] = ANNFEED_VERSION;
    fuzz_add(&seeds->sound, (af_bytes){start, sizeof start},
             FUZZ_TEXT("/run\0tmp\0s\0/x\0y\0{}\0"));
    fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS,
             FUZZ_TEXT("{\"format_version\":1,\"first\":0,\"sizes\":[0],\"old\":[\"../x\"]}"));
    /* A number with more digits than a dataset's name can have. */
    fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS,
             FUZZ_TEXT("{\"format_version\":1,\"first\":999999999999999999,\"sizes\":[0,0]}"));
}

const fuzz_target FUZZ_JOURNAL = {"journal", run, seed};

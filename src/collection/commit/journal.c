#include "collection/commit/journal.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "collection/record/schema.h"
#include "store/disk.h"

static bool is_well_formed(json_object *document, af_journal *journal)
{
    json_object *old = af_json_member(document, "old");
    for (size_t i = 0; i < af_json_length(old); i++) {
        if (af_dataset_number(af_json_text_at(old, i), "") < 0)
            return false;
    }
    journal->first = af_recorded_count(document, "first");
    return af_recorded_count(document, "format_version") == AF_FORMAT_VERSION &&
           journal->first >= 0 && journal->first <= AF_DATASET_NUMBERS - journal->count &&
           af_json_counts(af_json_member(document, "sizes"), (int)journal->count, journal->sizes);
}

static annfeed_status interpret(json_object *document, const char *key, af_journal *journal,
                                annfeed_error *error)
{
    journal->count = (int64_t)af_json_length(af_json_member(document, "sizes"));
    AF_TRY(AF_NEW(journal->sizes, journal->count, error));
    if (!is_well_formed(document, journal))
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s is damaged or from another version of annfeed; finish the "
                       "shuffle with that version, or remove this folder",
                       key);
    AF_TRY(af_json_add_texts(af_json_member(document, "old"), &journal->old, error));
    journal->exists = true;
    journal->abandoned = json_object_get_boolean(af_json_member(document, "abandoned"));
    journal->fingerprint = json_object_get_uint64(af_json_member(document, "fingerprint"));
    journal->seed = json_object_get_uint64(af_json_member(document, "seed"));
    journal->token = json_object_get_uint64(af_json_member(document, "token"));
    return AF_KEEP(journal->scratch,
                   af_copy_string(af_json_text(af_json_member(document, "scratch"))), error);
}

annfeed_status af_journal_load(af_store *store, const char *key, af_journal *journal,
                               annfeed_error *error)
{
    af_object source;
    json_object *document;
    annfeed_status status = af_document_load(store, "", key, &source, &document, error);
    /* Text that is not even JSON gets the same advice as any other damage. */
    if (document || status == ANNFEED_ERROR_CORRUPT)
        status = interpret(document, key, journal, error);
    json_object_put(document);
    return status;
}

annfeed_status af_journal_read(const char *work, af_journal *journal, annfeed_error *error)
{
    af_store *store;
    AF_TRY(af_store_open_local(work, &store, error));
    annfeed_status status = af_journal_load(store, AF_JOURNAL_FILE, journal, error);
    af_store_release(store);
    return af_in_context(status, error, "%s", work);
}

static annfeed_status describe(const af_journal *journal, json_object *to, annfeed_error *error)
{
    AF_TRY(af_json_set(to, "format_version", json_object_new_int(AF_FORMAT_VERSION), error));
    AF_TRY(af_json_set(to, "abandoned", json_object_new_boolean(journal->abandoned), error));
    AF_TRY(af_json_set(to, "fingerprint", json_object_new_uint64(journal->fingerprint), error));
    AF_TRY(af_json_set(to, "seed", json_object_new_uint64(journal->seed), error));
    if (journal->token != 0)
        AF_TRY(af_json_set(to, "token", json_object_new_uint64(journal->token), error));
    /* Byte for byte, UTF-8 or not, since the folder must be found again. */
    AF_TRY(af_json_set(to, "scratch", json_object_new_string(journal->scratch), error));
    AF_TRY(af_json_set(to, "old",
                       af_json_strings((const char *const *)journal->old.items, journal->old.count),
                       error));
    AF_TRY(af_json_set(to, "first", json_object_new_int64(journal->first), error));
    json_object *sizes = json_object_new_array();
    AF_TRY(af_json_set(to, "sizes", sizes, error));
    for (int64_t i = 0; i < journal->count; i++)
        AF_TRY(af_json_push(sizes, json_object_new_int64(journal->sizes[i]), error));
    return ANNFEED_OK;
}

annfeed_status af_journal_save(const char *folder, const char *name, const af_journal *journal,
                               annfeed_error *error)
{
    annfeed_status status;
    const char *text;
    json_object *document = json_object_new_object();
    AF_CHECK(describe(journal, document, error));
    AF_CHECK(AF_KEEP(text, json_object_to_json_string(document), error));
    status = af_disk_replace(folder, name, af_text_bytes(text), error);
done:
    json_object_put(document);
    return status;
}

annfeed_status af_journal_write(const char *work, af_journal *journal, annfeed_error *error)
{
    journal->exists = true; /* a replace that fails may still have taken place */
    return af_journal_save(work, AF_JOURNAL_FILE, journal, error);
}

void af_journal_free(af_journal *journal)
{
    free(journal->sizes);
    free(journal->scratch);
    af_names_free(&journal->old);
    *journal = (af_journal){0};
}

af_dataset_name af_journal_dataset(const af_journal *journal, int64_t dataset)
{
    af_dataset_name name;
    (void)snprintf(name.text, sizeof name.text, "dataset_%" PRId64, journal->first + dataset);
    return name;
}

bool af_journal_owns(const af_journal *journal, const char *name)
{
    int64_t dataset = af_dataset_number(name, "") - journal->first;
    return dataset >= 0 && dataset < journal->count &&
           strcmp(name, af_journal_dataset(journal, dataset).text) == 0;
}

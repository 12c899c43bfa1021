#include "annfeed/plan.h"

#include "base/random.h"
#include "base/values.h"

/* With 94 bits of hash, two names in a billion coincide less than once in 10^10 lists. */
typedef struct {
    uint64_t hash;
    uint32_t more_hash : 30;
    uint32_t is_repeated : 1;
    uint32_t is_taken : 1;
    uint32_t number; /* the place + 1; 0 in an empty slot */
} entry;

struct annfeed_name_list {
    entry *slots;
    size_t slot_count;
    int64_t length;
    int64_t capacity;
};

static entry entry_of(af_bytes name)
{
    return (entry){.hash = af_hash(1, name), .more_hash = af_hash(2, name) & 0x3fffffffU};
}

/* The slot that holds the name, or the empty one where it belongs. */
static entry *probe(const annfeed_name_list *list, entry name)
{
    for (size_t at = name.hash % list->slot_count;; at = at + 1 < list->slot_count ? at + 1 : 0) {
        entry *slot = &list->slots[at];
        if (!slot->number || (slot->hash == name.hash && slot->more_hash == name.more_hash))
            return slot;
    }
}

annfeed_status annfeed_name_list_create(int64_t capacity, annfeed_name_list **list,
                                        annfeed_error *error)
{
    *list = NULL;
    if (capacity < 0 || capacity > UINT32_MAX)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a list holds 0 to 2^32 - 1 names");
    annfeed_name_list made = {.slot_count = (size_t)(capacity + capacity / 3 + 1),
                              .capacity = capacity};
    AF_TRY(AF_NEW(made.slots, made.slot_count, error));
    annfeed_status status = AF_NEW(*list, 1, error);
    if (status == ANNFEED_OK)
        **list = made;
    else
        free(made.slots);
    return status;
}

void annfeed_name_list_free(annfeed_name_list *list)
{
    if (list)
        free(list->slots);
    free(list);
}

annfeed_status annfeed_name_list_add(annfeed_name_list *list, const annfeed_values *names,
                                     annfeed_error *error)
{
    if (names->dtype != ANNFEED_STRING || names->length > list->capacity - list->length)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "give strings, up to the list's capacity");
    for (int64_t i = 0; i < names->length; i++) {
        entry name = entry_of(af_item(names, i));
        entry *slot = probe(list, name);
        name.is_repeated = slot->number != 0;
        name.number = (uint32_t)++list->length;
        *slot = name;
    }
    return ANNFEED_OK;
}

static int64_t take(entry *slot)
{
    if (!slot->number)
        return ANNFEED_NAME_ABSENT;
    if (slot->is_repeated)
        return ANNFEED_NAME_REPEATED;
    if (slot->is_taken)
        return ANNFEED_NAME_TAKEN;
    slot->is_taken = true;
    return slot->number - 1;
}

void annfeed_name_list_take(annfeed_name_list *list, const annfeed_values *names, int64_t *places)
{
    for (int64_t i = 0; i < names->length; i++)
        places[i] = take(probe(list, entry_of(af_item(names, i))));
}

static bool is_taken(const annfeed_name_list *list, af_bytes name)
{
    return probe(list, entry_of(name))->is_taken;
}

int64_t annfeed_name_list_find_renamed(const annfeed_name_list *list, const annfeed_values *names)
{
    for (int64_t i = 0; i < names->length; i++) {
        af_bytes name = af_item(names, i);
        size_t digits = name.size;
        while (digits > 0 && name.data[digits - 1] >= '0' && name.data[digits - 1] <= '9')
            digits--;
        if (digits > 0 && digits < name.size && name.data[digits - 1] == '-' &&
            is_taken(list, (af_bytes){name.data, digits - 1}) && !is_taken(list, name))
            return i;
    }
    return -1;
}

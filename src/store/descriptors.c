#include "store/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/lock.h"

enum {
    MAX_SLOTS = 256,
    SHARE_OF_LIMIT = 4, /* the pool takes a quarter of what the process may open */
};

typedef struct af_descriptor_slot {
    const af_store *store; /* NULL in a free slot */
    uint64_t version;
    uint64_t file_number;
    uint64_t last_use;
    int number;
    int users;
    bool is_direct;
    bool retired;
} slot;

static slot slots[MAX_SLOTS];
static uint64_t use_count;

/* Descriptors taken out under the lock, to be closed after it: close can wait for a server. */
typedef struct {
    int numbers[MAX_SLOTS];
    size_t count;
} closing_list;

static void vacate(slot *entry, closing_list *closing)
{
    closing->numbers[closing->count++] = entry->number;
    *entry = (slot){0};
}

static void unlock_and_close(const closing_list *closing)
{
    af_unlock(AF_LOCK_FILES);
    for (size_t i = 0; i < closing->count; i++)
        (void)close(closing->numbers[i]);
}

static bool is_idle(const slot *entry)
{
    return entry->store && entry->users == 0;
}

static af_descriptor lend(slot *entry)
{
    entry->users++;
    entry->last_use = ++use_count;
    return (af_descriptor){entry->number, entry};
}

static slot *find_slot(const af_object *object, bool is_direct)
{
    for (slot *entry = slots; entry < slots + MAX_SLOTS; entry++) {
        if (entry->version == object->version && entry->file_number == object->file_number &&
            entry->store == object->store && entry->is_direct == is_direct && !entry->retired)
            return entry;
    }
    return NULL;
}

bool af_descriptor_borrow(const af_object *object, bool is_direct, af_descriptor *descriptor)
{
    af_lock(AF_LOCK_FILES);
    slot *entry = find_slot(object, is_direct);
    if (entry)
        *descriptor = lend(entry);
    af_unlock(AF_LOCK_FILES);
    return entry != NULL;
}

/* Closes all of a store's or, without a store, all that are idle. False if there were none. */
static bool close_all(const af_store *store)
{
    closing_list closing = {0};
    af_lock(AF_LOCK_FILES);
    for (size_t i = 0; i < MAX_SLOTS; i++) {
        if (store ? slots[i].store == store : is_idle(&slots[i]))
            vacate(&slots[i], &closing);
    }
    unlock_and_close(&closing);
    return closing.count > 0;
}

int af_descriptor_open(const char *path, int flags)
{
    /* Threads that run out together all try once more, though only one finds any to close. */
    for (bool may_retry = true;;) {
        int number = open(path, flags | O_CLOEXEC, 0666);
        if (number >= 0 || (errno != EINTR && errno != EMFILE && errno != ENFILE))
            return number;
        if (errno == EINTR)
            continue;
        if (!may_retry)
            return -1;
        may_retry = close_all(NULL);
    }
}

/* Asked each time, as a program can change its limit. */
static size_t usable_slots(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur / SHARE_OF_LIMIT > MAX_SLOTS)
        return MAX_SLOTS;
    return (size_t)(limit.rlim_cur / SHARE_OF_LIMIT);
}

/* A free slot, else the least recently used idle one, made free; NULL if all are in use. */
static slot *make_room(size_t usable, closing_list *closing)
{
    slot *oldest = NULL;
    for (size_t i = 0; i < MAX_SLOTS; i++) {
        slot *entry = &slots[i];
        if (i >= usable && is_idle(entry))
            vacate(entry, closing);
        if (i < usable && entry->users == 0 && (!oldest || entry->last_use < oldest->last_use))
            oldest = entry;
    }
    if (oldest && oldest->store)
        vacate(oldest, closing);
    return oldest;
}

af_descriptor af_descriptor_adopt(const af_object *object, bool is_direct, int number)
{
    af_descriptor descriptor = {number, NULL};
    size_t usable = usable_slots();
    closing_list closing = {0};
    af_lock(AF_LOCK_FILES);
    slot *entry = find_slot(object, is_direct) ? NULL : make_room(usable, &closing);
    if (entry) {
        *entry = (slot){.store = object->store,
                        .version = object->version,
                        .file_number = object->file_number,
                        .is_direct = is_direct,
                        .number = number};
        descriptor = lend(entry);
    }
    unlock_and_close(&closing);
    return descriptor;
}

void af_descriptor_return(af_descriptor descriptor, bool keep)
{
    slot *entry = descriptor.slot;
    bool is_last_use = true;
    if (entry) {
        af_lock(AF_LOCK_FILES);
        entry->retired |= !keep;
        is_last_use = --entry->users == 0 && entry->retired;
        if (is_last_use)
            *entry = (slot){0};
        af_unlock(AF_LOCK_FILES);
    }
    if (is_last_use)
        (void)close(descriptor.number);
}

/* Any users that remain are threads of the parent of a fork. */
void af_descriptors_close(const af_store *store)
{
    close_all(store);
}

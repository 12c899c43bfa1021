#include "store/remote.h"

#include "base/latch.h"
#include "base/system.h"

#define POLL_NANOSECONDS 100000000

/* Where an answer goes. Its bytes must fill `target`, if there is one; else `bytes` takes them. */
typedef struct {
    annfeed_answer answer; /* but for its pointers, which do not last */
    void *target;
    af_buffer *bytes; /* or NULL */
} store_reply;

/* One request, from its submission until both sides are done with it. */
typedef struct {
    annfeed_request request;
    af_references references; /* the thread that waits, and whoever answers */
    af_latch answered;
    pthread_mutex_t mutex; /* held while the reply is written */
    atomic_bool is_cancelled;
    store_reply *reply;
    annfeed_error error;
    char text[]; /* the key, then the file */
} exchange;

static void release(exchange *self)
{
    if (!af_release(&self->references))
        return;
    af_latch_destroy(&self->answered);
    pthread_mutex_destroy(&self->mutex);
    free(self);
}

static annfeed_status take_answer(exchange *self, const annfeed_answer *answer)
{
    if (answer->status != ANNFEED_OK)
        return af_fail(&self->error, answer->status, "%s",
                       answer->message ? answer->message : "the store gave no reason");
    store_reply *reply = self->reply;
    reply->answer = *answer;
    if (reply->target && answer->byte_count == self->request.size)
        memcpy(reply->target, answer->bytes, answer->byte_count);
    if (!reply->bytes)
        return ANNFEED_OK;
    reply->bytes->size = 0;
    return af_buffer_append(reply->bytes, answer->bytes, answer->byte_count, &self->error);
}

void annfeed_request_answer(annfeed_request *request, const annfeed_answer *answer)
{
    exchange *self = (exchange *)request;
    pthread_mutex_lock(&self->mutex);
    if (!self->is_cancelled)
        self->error.status = take_answer(self, answer);
    pthread_mutex_unlock(&self->mutex);
    af_latch_open(&self->answered);
    release(self);
}

bool annfeed_request_is_cancelled(const annfeed_request *request)
{
    return ((const exchange *)request)->is_cancelled;
}

static annfeed_status create(const annfeed_request *request, store_reply *reply, exchange **result,
                             annfeed_error *error)
{
    const char *file = request->file ? request->file : "";
    size_t key_size = strlen(request->key) + 1;
    size_t file_size = strlen(file) + 1;
    AF_TRY(AF_KEEP(*result, af_allocate(1, sizeof(exchange) + key_size + file_size), error));
    exchange *self = *result;
    self->request = *request;
    self->request.key = memcpy(self->text, request->key, key_size);
    self->request.file = memcpy(self->text + key_size, file, file_size);
    self->reply = reply;
    af_latch_init(&self->answered);
    pthread_mutex_init(&self->mutex, NULL);
    af_retain(&self->references);
    return ANNFEED_OK;
}

static annfeed_status check_wanted(const annfeed_store *store, annfeed_error *error)
{
    if (af_store_is_given_up() ||
        (store->table.interrupted && store->table.interrupted(store->context)))
        return af_fail(error, ANNFEED_ERROR_CANCELLED, "the request was cancelled");
    return ANNFEED_OK;
}

static annfeed_status submit(const annfeed_store *store, const annfeed_request *request,
                             store_reply *reply, exchange **submitted, annfeed_error *error)
{
    AF_TRY(check_wanted(store, error));
    AF_TRY(create(request, reply, submitted, error));
    store->table.submit(store->context, &(*submitted)->request);
    return ANNFEED_OK;
}

/* Waits for the answer, or cancels the request if `status` is a failure already. Once this returns,
 * nothing more is written to the reply. */
static annfeed_status finish(const annfeed_store *store, exchange *self, annfeed_status status,
                             annfeed_error *error)
{
    while (status == ANNFEED_OK &&
           !af_latch_wait(&self->answered, af_nanoseconds() + POLL_NANOSECONDS))
        status = check_wanted(store, error);
    pthread_mutex_lock(&self->mutex);
    self->is_cancelled = status != ANNFEED_OK;
    pthread_mutex_unlock(&self->mutex);
    if (status == ANNFEED_OK) {
        status = self->error.status;
        if (status != ANNFEED_OK && error)
            *error = self->error;
    }
    release(self);
    return status;
}

static annfeed_status ask(af_store *base, const char *verb, annfeed_request request,
                          store_reply *reply, annfeed_error *error)
{
    const annfeed_store *store = (const annfeed_store *)base;
    exchange *self;
    annfeed_status status = submit(store, &request, reply, &self, error);
    if (status == ANNFEED_OK)
        status = finish(store, self, status, error);
    const char *root = request.kind == ANNFEED_REQUEST_FIND ? "the file" : "it";
    return af_in_context(status, error, "cannot %s %s", verb, *request.key ? request.key : root);
}

static annfeed_status find_with_tail(af_object *object, uint64_t size, af_buffer *tail,
                                     annfeed_error *error)
{
    store_reply reply = {.bytes = tail};
    AF_TRY(ask(object->store, "look up",
               (annfeed_request){ANNFEED_REQUEST_FIND, object->key, .size = size}, &reply, error));
    object->exists = reply.answer.exists;
    object->size = reply.answer.exists ? reply.answer.size : 0;
    object->version = reply.answer.exists ? reply.answer.version : 0;
    return ANNFEED_OK;
}

static annfeed_status find(af_object *object, annfeed_error *error)
{
    return find_with_tail(object, 0, NULL, error);
}

static annfeed_status check_read(const af_read *read, const annfeed_answer *answer,
                                 annfeed_error *error)
{
    if (!answer->exists || answer->version != read->object->version)
        return af_object_fail_changed(read->object, error);
    if (answer->byte_count != read->size)
        return af_fail(error, ANNFEED_ERROR_IO,
                       "cannot read %s: the store gave %zu bytes for a range of %zu; check that it "
                       "serves ranges",
                       af_object_name(read->object), answer->byte_count, read->size);
    return ANNFEED_OK;
}

static annfeed_status read_all(const af_read *reads, size_t count, annfeed_error *error)
{
    const annfeed_store *store = (const annfeed_store *)reads->object->store;
    store_reply replies[AF_READS_AT_ONCE];
    exchange *exchanges[AF_READS_AT_ONCE];
    const af_object *latest = reads->object; /* before any failure */
    annfeed_status status = ANNFEED_OK;
    size_t sent = 0;
    for (; sent < count && status == ANNFEED_OK; sent += status == ANNFEED_OK) {
        latest = reads[sent].object;
        replies[sent] = (store_reply){.target = reads[sent].target};
        annfeed_request request = {ANNFEED_REQUEST_READ, latest->key, reads[sent].offset,
                                   reads[sent].size, .version = latest->version};
        status = submit(store, &request, &replies[sent], &exchanges[sent], error);
    }
    for (size_t i = 0; i < sent; i++) {
        latest = status == ANNFEED_OK ? reads[i].object : latest;
        status = finish(store, exchanges[i], status, error);
    }
    AF_TRY(af_in_context(status, error, "cannot read %s", af_object_name(latest)));
    for (size_t i = 0; i < sent; i++)
        AF_TRY(check_read(&reads[i], &replies[i].answer, error));
    return ANNFEED_OK;
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    *was_slow = true;
    return read_all(&(af_read){object, offset, size, target}, 1, error);
}

static annfeed_status list(af_store *store, const char *prefix, af_names *children,
                           annfeed_error *error)
{
    if (store->cannot_list)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "this store cannot be listed, and its root does not list what it holds; "
                       "run zarr.consolidate_metadata on it before serving it");
    af_buffer names = {0};
    annfeed_status status;
    AF_CHECK(ask(store, "list", (annfeed_request){ANNFEED_REQUEST_LIST, .key = prefix},
                 &(store_reply){.bytes = &names}, error));
    AF_CHECK(af_buffer_append(&names, "", 1, error));
    for (size_t at = 0; at < names.size; at += strlen((const char *)names.data + at) + 1) {
        if (names.data[at] != '\0')
            AF_CHECK(af_names_add(children, (const char *)names.data + at, error));
    }
done:
    af_buffer_free(&names);
    return status;
}

annfeed_status af_remote_put(annfeed_store *store, const char *key, const char *folder,
                             const char *name, const af_object *replaced, annfeed_error *error)
{
    char *file;
    AF_TRY(AF_KEEP(file, af_path_join(folder, name), error));
    annfeed_request request = {ANNFEED_REQUEST_PUT, key, .file = file};
    if (replaced) {
        request.condition = replaced->exists ? ANNFEED_PUT_IF_VERSION : ANNFEED_PUT_IF_ABSENT;
        request.version = replaced->version;
    }
    annfeed_status status = ask(&store->base, "write", request, &(store_reply){0}, error);
    free(file);
    return status;
}

annfeed_status af_remote_remove(annfeed_store *store, const char *key, annfeed_error *error)
{
    return ask(&store->base, "delete", (annfeed_request){ANNFEED_REQUEST_REMOVE, .key = key},
               &(store_reply){0}, error);
}

/* Asks for a byte, since a signed URL allows downloads alone. */
annfeed_status af_remote_find_file(annfeed_store *store, af_object *file, annfeed_error *error)
{
    *file = (af_object){.store = &store->base};
    return find_with_tail(file, 1, NULL, error);
}

annfeed_status af_remote_survey(annfeed_store *store, const char *key, bool *can_tell,
                                uint64_t *version, annfeed_error *error)
{
    store_reply reply = {0};
    AF_TRY(ask(&store->base, "list", (annfeed_request){ANNFEED_REQUEST_SURVEY, .key = key}, &reply,
               error));
    *can_tell = reply.answer.exists;
    *version = reply.answer.exists ? reply.answer.version : 0;
    return ANNFEED_OK;
}

static void destroy(af_store *base)
{
    annfeed_store *store = (annfeed_store *)base;
    if (store->table.release)
        store->table.release(store->context);
    free(store->name);
    free(store);
}

annfeed_status annfeed_store_create(const char *name, const annfeed_store_table *table,
                                    void *context, annfeed_store **store, annfeed_error *error)
{
    static const af_store_table functions = {.find = find,
                                             .find_with_tail = find_with_tail,
                                             .read = read_range,
                                             .read_all = read_all,
                                             .list = list,
                                             .destroy = destroy};
    *store = NULL;
    if (!name || !table || !table->submit)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a store needs a name and a submit function");
    annfeed_store *self;
    AF_TRY(AF_NEW(self, 1, error));
    *self = (annfeed_store){{&functions, .is_remote = true, .cannot_list = !table->can_list},
                            af_copy_string(name),
                            *table,
                            context};
    if (!self->name) {
        free(self);
        return af_fail_memory(error);
    }
    *store = self;
    return ANNFEED_OK;
}

void annfeed_store_free(annfeed_store *store)
{
    af_store_release(store ? &store->base : NULL);
}

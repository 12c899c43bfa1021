#include "support/served_store.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/random.h"
#include "store/disk.h"
#include "store/store.h"
#include "support/outcome.h"

enum {
    THREADS = 2
};

typedef struct waiting {
    annfeed_request *request;
    long step; /* 0 if the plan does not count it */
    struct waiting *next;
} waiting;

struct served_store {
    annfeed_store *handle;
    const char *folder;
    pthread_t threads[THREADS];
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    pthread_cond_t is_idle;
    waiting *queue; /* the newest first, so that answers come out of order */
    store_plan plan;
    store_tally tally;
    bool is_closing;
};

/* Held while a request is served, so that a put is one step for every store on the folder. */
static pthread_mutex_t folder_mutex = PTHREAD_MUTEX_INITIALIZER;

static annfeed_status load(const char *folder, const char *key, af_buffer *bytes,
                           annfeed_answer *answer, annfeed_error *error)
{
    af_store *local;
    af_object object;
    AF_TRY(af_store_open_local(folder, &local, error));
    annfeed_status status = af_store_find_tail(local, key, UINT64_MAX, &object, bytes, NULL, error);
    af_store_release(local);
    answer->exists = object.exists;
    answer->size = bytes->size;
    answer->version = af_hash(0, af_buffer_bytes(bytes));
    return status;
}

static annfeed_status list(const char *folder, const char *key, af_buffer *bytes,
                           annfeed_error *error)
{
    annfeed_status status;
    af_store *local;
    af_names names = {0};
    AF_TRY(af_store_open_local(folder, &local, error));
    af_disk_usage usage;
    AF_CHECK(af_disk_measure(folder, key, &usage, error));
    if (usage.exists)
        AF_CHECK(af_store_list(local, key, &names, error));
    for (size_t i = 0; i < names.count; i++)
        AF_CHECK(af_buffer_append(bytes, names.items[i], strlen(names.items[i]) + 1, error));
done:
    af_names_free(&names);
    af_store_release(local);
    return status;
}

static annfeed_status put(const char *folder, const annfeed_request *request, af_buffer *bytes,
                          annfeed_error *error)
{
    annfeed_answer found = {0};
    AF_TRY(load(folder, request->key, bytes, &found, error));
    if ((request->condition == ANNFEED_PUT_IF_ABSENT && found.exists) ||
        (request->condition == ANNFEED_PUT_IF_VERSION && found.version != request->version))
        return af_fail(error, ANNFEED_ERROR_REFUSED, "the condition is not met");
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, request->key);
    AF_TRY(load(request->file, "", bytes, &found, error));
    AF_TRY(af_disk_make_folder(dirname(path), "", error));
    return af_disk_replace(folder, request->key, af_buffer_bytes(bytes), error);
}

/* A store has no empty folders. */
static annfeed_status remove_key(const char *folder, const char *key, annfeed_error *error)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, key);
    AF_TRY(af_disk_remove(folder, key, error));
    return strchr(key, '/') ? af_disk_remove_if_empty(dirname(path), error) : ANNFEED_OK;
}

static annfeed_status perform(const char *folder, const annfeed_request *request, af_buffer *bytes,
                              annfeed_answer *answer, annfeed_error *error)
{
    if (request->kind == ANNFEED_REQUEST_PUT)
        return put(folder, request, bytes, error);
    if (request->kind == ANNFEED_REQUEST_REMOVE)
        return remove_key(folder, request->key, error);
    if (request->kind == ANNFEED_REQUEST_SURVEY) {
        af_disk_usage usage;
        AF_TRY(af_disk_measure(folder, request->key, &usage, error));
        answer->exists = true;
        answer->version = usage.version;
        return ANNFEED_OK;
    }
    bool lists = request->kind == ANNFEED_REQUEST_LIST;
    AF_TRY(lists ? list(folder, request->key, bytes, error)
                 : load(folder, request->key, bytes, answer, error));
    size_t size = lists ? bytes->size : af_min_size(request->size, bytes->size);
    size_t start = request->kind == ANNFEED_REQUEST_READ ? af_min_size(request->offset, bytes->size)
                                                         : bytes->size - size;
    answer->byte_count = af_min_size(size, bytes->size - start);
    answer->bytes = answer->byte_count ? bytes->data + start : (const void *)"";
    return ANNFEED_OK;
}

static store_fault fault_at(const served_store *self, long step)
{
    bool is_due = self->plan.fault == FAIL_ONCE ? step == self->plan.step : step >= self->plan.step;
    return step > 0 && is_due ? self->plan.fault : SERVE_WELL;
}

static void answer_one(const served_store *self, const waiting *item)
{
    store_fault fault = fault_at(self, item->step);
    annfeed_request *request = item->request;
    annfeed_error error = {0};
    annfeed_answer answer = {.message = error.message};
    af_buffer bytes = {0};
    pthread_mutex_lock(&folder_mutex);
    if (fault != FAIL_ONCE && (fault != DIE_AFTER || item->step == self->plan.step))
        answer.status = perform(self->folder, request, &bytes, &answer, &error);
    if (fault == REPEAT_PUTS && request->kind == ANNFEED_REQUEST_PUT)
        answer.status = perform(self->folder, request, &bytes, &answer, &error);
    pthread_mutex_unlock(&folder_mutex);
    if (fault == FAIL_ONCE || fault == DIE_AFTER)
        answer.status = af_fail(&error, ANNFEED_ERROR_IO, "the server is down");
    if (fault == CUT_SHORT && answer.byte_count > 0)
        answer.byte_count--;
    annfeed_request_answer(request, &answer);
    af_buffer_free(&bytes);
}

static void *serve(void *context)
{
    served_store *self = context;
    pthread_mutex_lock(&self->mutex);
    while (!self->is_closing) {
        waiting **place = &self->queue;
        while (*place && fault_at(self, (*place)->step) == STALL)
            place = &(*place)->next;
        waiting *item = *place;
        if (item) {
            *place = item->next;
            answer_one(self, item);
            free(item);
        } else {
            pthread_cond_signal(&self->is_idle);
            pthread_cond_wait(&self->has_work, &self->mutex);
        }
    }
    pthread_mutex_unlock(&self->mutex);
    return NULL;
}

static void submit(void *context, annfeed_request *request)
{
    served_store *self = context;
    waiting *item = af_allocate(1, sizeof *item);
    if (!item)
        abort();
    item->request = request;
    pthread_mutex_lock(&self->mutex);
    if (!self->plan.key || af_starts_with(request->key, self->plan.key)) {
        item->step = ++self->tally.requests;
        self->tally.puts += request->kind == ANNFEED_REQUEST_PUT;
    }
    if (self->plan.meanwhile && item->step == self->plan.step)
        self->plan.meanwhile(self->plan.context);
    item->next = self->queue;
    self->queue = item;
    pthread_cond_signal(&self->has_work);
    pthread_mutex_unlock(&self->mutex);
}

served_store *served_store_open(const char *folder, bool can_list)
{
    annfeed_error error;
    served_store *self = af_allocate(1, sizeof *self);
    assert_non_null(self);
    self->folder = folder;
    pthread_mutex_init(&self->mutex, NULL);
    pthread_cond_init(&self->has_work, NULL);
    pthread_cond_init(&self->is_idle, NULL);
    annfeed_store_table table = {.submit = submit, .can_list = can_list};
    assert_succeeds(af_disk_make_folder(folder, "", &error));
    assert_succeeds(annfeed_store_create("test://atlas", &table, self, &self->handle, &error));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&self->threads[i], NULL, serve, self), 0);
    return self;
}

annfeed_store *served_store_handle(const served_store *served)
{
    return served->handle;
}

void served_store_plan(served_store *served, store_plan plan)
{
    pthread_mutex_lock(&served->mutex);
    served->plan.fault = SERVE_WELL;
    while (served->queue) {
        pthread_cond_signal(&served->has_work);
        pthread_cond_wait(&served->is_idle, &served->mutex);
    }
    served->plan = plan;
    served->tally = (store_tally){0};
    pthread_mutex_unlock(&served->mutex);
}

store_tally served_store_tally(served_store *served)
{
    pthread_mutex_lock(&served->mutex);
    store_tally tally = served->tally;
    pthread_mutex_unlock(&served->mutex);
    return tally;
}

void served_store_close(served_store *served)
{
    annfeed_store_free(served->handle);
    served_store_plan(served, (store_plan){0});
    pthread_mutex_lock(&served->mutex);
    served->is_closing = true;
    pthread_cond_broadcast(&served->has_work);
    pthread_mutex_unlock(&served->mutex);
    for (int i = 0; i < THREADS; i++)
        pthread_join(served->threads[i], NULL);
    pthread_cond_destroy(&served->has_work);
    pthread_cond_destroy(&served->is_idle);
    pthread_mutex_destroy(&served->mutex);
    free(served);
}

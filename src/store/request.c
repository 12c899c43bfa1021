#include "store/request.h"

#include "base/latch.h"
#include "base/system.h"

#define POLL_NANOSECONDS 100000000

typedef struct {
    annfeed_request request;
    af_references references; /* the thread that waits, and whoever answers */
    af_latch answered;
    pthread_mutex_t mutex; /* held while the reply is written */
    atomic_bool is_cancelled;
    af_reply *reply;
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
    af_reply *reply = self->reply;
    reply->exists = answer->exists;
    reply->size = answer->size;
    reply->version = answer->version;
    reply->byte_count = answer->byte_count;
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

static annfeed_status create(const annfeed_request *request, af_reply *reply, exchange **result,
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

static annfeed_status check_wanted(const annfeed_store_table *table, void *context,
                                   annfeed_error *error)
{
    if (af_store_is_given_up() || (table->interrupted && table->interrupted(context)))
        return af_fail(error, ANNFEED_ERROR_CANCELLED, "the request was cancelled");
    return ANNFEED_OK;
}

annfeed_status af_request_run(const annfeed_store_table *table, void *context,
                              const annfeed_request *request, af_reply *reply, annfeed_error *error)
{
    AF_TRY(check_wanted(table, context, error));
    exchange *self;
    AF_TRY(create(request, reply, &self, error));
    table->submit(context, &self->request);
    annfeed_status status = ANNFEED_OK;
    while (status == ANNFEED_OK &&
           !af_latch_wait(&self->answered, af_nanoseconds() + POLL_NANOSECONDS))
        status = check_wanted(table, context, error);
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

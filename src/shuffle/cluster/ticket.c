/* A ticket holds annfeed's version, the numbers, five paths, the base's layout, and a hash of all
 * that. Each text ends with a zero. Only the first and the last part are common to all versions. */
#include "shuffle/cluster/ticket.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "array/zarr/document.h"
#include "base/random.h"
#include "shuffle/plan/settings.h"

static annfeed_status put_text(af_buffer *bytes, const char *text, annfeed_error *error)
{
    return af_buffer_append(bytes, text, strlen(text) + 1, error);
}

annfeed_status af_ticket_write(const af_shuffle_job *job, const af_worker_dirs *dirs,
                               af_buffer *bytes, annfeed_error *error)
{
    char origin[PATH_MAX];
    if (!getcwd(origin, sizeof origin))
        return af_fail_system(error, errno, "cannot find the current folder");
    bool has_plan = job->scratch != NULL;
    af_ticket_numbers numbers = {
        .has_plan = has_plan,
        .fingerprint = has_plan ? af_job_fingerprint(job) : 0,
        .seed = job->options.seed,
        .memory = job->options.memory,
        .encoding = job->options.encoding,
        .dataset_rows = job->budget.dataset_rows,
        .has_base = job->inputs.has_base,
    };
    AF_TRY(put_text(bytes, ANNFEED_VERSION, error));
    AF_TRY(af_buffer_append(bytes, &numbers, sizeof numbers, error));
    const char *paths[] = {origin, job->scratch, job->streams.folder, dirs->scratch, dirs->drafts};
    for (size_t i = 0; i < AF_COUNT(paths); i++)
        AF_TRY(put_text(bytes, paths[i] ? paths[i] : "", error));
    const char *layout;
    AF_TRY(AF_KEEP(layout, job->base_layout ? json_object_to_json_string(job->base_layout) : "{}",
                   error));
    AF_TRY(put_text(bytes, layout, error));
    uint64_t hash = af_hash(0, af_buffer_bytes(bytes));
    return af_buffer_append(bytes, &hash, sizeof hash, error);
}

static annfeed_status fail_damaged(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "the ticket is damaged; pass on the bytes that the shuffle gave");
}

static annfeed_status take_text(af_bytes *rest, const char **text, annfeed_error *error)
{
    *text = (const char *)rest->data;
    size_t size = strnlen(*text, rest->size) + 1;
    if (size > rest->size)
        return fail_damaged(error);
    af_take(rest, size);
    return ANNFEED_OK;
}

char *af_ticket_resolve(const af_ticket *ticket, const char *path)
{
    return af_path_join(path[0] == '/' || !ticket->origin ? "" : ticket->origin, path);
}

annfeed_status af_ticket_read(annfeed_ticket given, af_ticket *ticket, annfeed_error *error)
{
    *ticket = (af_ticket){0};
    if (given.size < sizeof(uint64_t))
        return fail_damaged(error);
    af_bytes rest = {given.bytes, given.size - sizeof(uint64_t)};
    if (af_hash(0, rest) != af_load64(rest.data + rest.size))
        return fail_damaged(error);
    const char *text;
    AF_TRY(take_text(&rest, &text, error));
    if (strcmp(text, ANNFEED_VERSION) != 0)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "the shuffle runs annfeed %s, but a worker has " ANNFEED_VERSION
                       "; install the same version everywhere",
                       text);
    if (rest.size < sizeof ticket->numbers)
        return fail_damaged(error);
    memcpy(&ticket->numbers, af_take(&rest, sizeof ticket->numbers).data, sizeof ticket->numbers);
    char **paths[] = {&ticket->origin, &ticket->scratch, &ticket->streams, &ticket->dirs.scratch,
                      &ticket->dirs.drafts};
    for (size_t i = 0; i < AF_COUNT(paths); i++) {
        AF_TRY(take_text(&rest, &text, error));
        AF_TRY(AF_KEEP(*paths[i], af_ticket_resolve(ticket, text), error));
    }
    AF_TRY(take_text(&rest, &text, error));
    return af_document_parse(af_text_bytes(text), "the ticket", &ticket->base_layout, error);
}

void af_ticket_free(af_ticket *ticket)
{
    json_object_put(ticket->base_layout);
    free(ticket->origin);
    free(ticket->scratch);
    free(ticket->streams);
    af_worker_dirs_free(&ticket->dirs);
}

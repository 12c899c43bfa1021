/* annfeed verify: reads everything, and lists what is damaged or lost. */
#include "annfeed/verify.h"
#include "arguments/options.h"
#include "output/json.h"
#include "output/progress.h"
#include "output/text.h"

typedef struct {
    cli_progress bar; /* first, as the observer's context points to it */
    const char *path;
    bool as_json;
    cli_json json;
} report;

static void on_notice(void *context, const char *message, bool is_problem)
{
    report *self = context;
    cli_progress_end(&self->bar);
    if (!is_problem) {
        cli_complain("%s", message);
    } else if (self->as_json) {
        cli_json_string(&self->json, NULL, message);
    } else {
        cli_print_escaped(stdout, message);
        putchar('\n');
    }
}

static void end_text(const report *self, const annfeed_verify_summary *summary)
{
    cli_print_escaped(stdout, self->path);
    printf(": %s problem%s; read %s rows in %s arrays, %s chunks, %s",
           summary->problems > 0 ? cli_count(summary->problems).text : "no",
           summary->problems == 1 ? "" : "s", cli_count(summary->rows).text,
           cli_count(summary->arrays).text, cli_count(summary->chunks).text,
           cli_bytes(summary->bytes).text);
    if (summary->chunks_without_checksum > 0)
        printf("; %s of the chunks have no checksum, so a changed value there can go unseen",
               cli_count(summary->chunks_without_checksum).text);
    putchar('\n');
}

static void end_json(cli_json *json, const annfeed_verify_summary *summary, const char *failure)
{
    cli_json_close(json, ']');
    if (failure) {
        cli_json_string(json, "error", failure);
    } else {
        cli_json_integer(json, "rows", summary->rows);
        cli_json_integer(json, "arrays", summary->arrays);
        cli_json_integer(json, "chunks", summary->chunks);
        cli_json_integer(json, "chunks_without_checksum", summary->chunks_without_checksum);
        cli_json_integer(json, "bytes", summary->bytes);
    }
    cli_json_close(json, '}');
}

static cli_exit verify(report *self, cli_paths path, int threads, annfeed_folders allowed)
{
    if (self->as_json) {
        cli_json_open(&self->json, NULL, '{');
        cli_json_string(&self->json, "path", self->path);
        cli_json_open(&self->json, "problems", '[');
    }
    annfeed_verify_options options = {
        .threads = threads, .observer = cli_progress_observe(&self->bar), .allow_files = allowed};
    options.observer.notice = on_notice;
    self->bar.hides_rate = true; /* it is in rows, which are not counted here */
    annfeed_verify_summary summary;
    annfeed_error error;
    bool finished = cli_open_stores(path, &options.store, &error) == ANNFEED_OK &&
                    annfeed_verify(self->path, &options, &summary, &error) == ANNFEED_OK;
    cli_progress_end(&self->bar);
    if (self->as_json)
        end_json(&self->json, &summary, finished ? NULL : error.message);
    else if (finished)
        end_text(self, &summary);
    if (!finished)
        cli_complain("%s", error.message);
    return finished && summary.problems == 0 ? CLI_SUCCESS : CLI_FAILURE;
}

static cli_exit run(char **arguments)
{
    report self = {0};
    int64_t threads = annfeed_default_threads();
    annfeed_folders allowed = {0};
    const cli_option options[] = {
        cli_allow_files_option(&allowed),
        {"--threads", "N", "threads that read and decode", .count = &threads, 1024},
        {"--json", NULL, "print the problems and the counts as a JSON object",
         .flag = &self.as_json},
        {0},
    };
    cli_paths paths = cli_parse(&cli_verify, options, arguments);
    if (paths.count > 1)
        CLI_REFUSE("verify takes one path");
    self.path = paths.items[0];
    return verify(&self, paths, (int)threads, allowed);
}

const cli_command cli_verify = {
    .name = "verify",
    .summary = "read all of a path, and list what is damaged or lost",
    .description =
        "Decodes every chunk of a collection, h5ad file or Zarr store, and checks checksums,\n"
        "metadata, indices, category codes and lengths. Prints one line for each problem;\n"
        "the exit status is 1 if there is any.",
    .run = run,
};

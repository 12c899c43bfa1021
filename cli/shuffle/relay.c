#include "shuffle/relay.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"

typedef struct {
    const char *argument;
    const char *flag;
} wording;

/* Whole phrases, so that a path or a name in the message stays as it is. */
static const wording wordings[] = {
    {" with x=", " with --x"},
    {" with obs=", " with --obs"},
    {" with arrays=", " with --array"},
    {" leave out var=", " leave out --genes"},
    {" which merge=", " which --merge"},
    {" give append", " give --append"},
    {" give allow_repeats=True", " give --allow-repeats"},
    {" give a tmp_dir", " give a --tmp-dir"},
};

static const wording *wording_at(const char *text)
{
    for (const wording *each = wordings; each < wordings + sizeof wordings / sizeof *each; each++) {
        size_t length = strlen(each->argument);
        if (strncmp(text, each->argument, length) == 0 && strchr(" ,)", text[length]))
            return each;
    }
    return NULL;
}

void cli_relay(const char *prefix, const char *message)
{
    char *text = cli_allocated(calloc(2 * strlen(message) + 1, 1));
    for (char *out = text; *message;) {
        const wording *found = wording_at(message);
        if (found) {
            out = stpcpy(out, found->flag);
            message += strlen(found->argument);
        } else {
            *out++ = *message++;
        }
    }
    cli_complain("%s%s", prefix, text);
    free(text);
}

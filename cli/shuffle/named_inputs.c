#include "shuffle/named_inputs.h"

#include <stdlib.h>
#include <string.h>

#include "arguments/options.h"
#include "output/text.h"

static char *resolve(const char *name)
{
    char *resolved = realpath(name, NULL);
    return resolved ? resolved : cli_allocated(strdup(name));
}

static int compare(const void *a, const void *b)
{
    return strcmp(((const cli_named_input *)a)->resolved, ((const cli_named_input *)b)->resolved);
}

const cli_named_input *cli_find_inputs(cli_input_index *index, const char *given, size_t *count)
{
    if (!index->sorted) {
        index->sorted = cli_allocated(calloc(index->count + 1, sizeof *index->sorted));
        for (size_t i = 0; i < index->count; i++)
            index->sorted[i] = (cli_named_input){resolve(index->inputs[i].path), &index->inputs[i]};
        qsort(index->sorted, index->count, sizeof *index->sorted, compare);
    }
    cli_named_input wanted = {resolve(cli_name_of(given)), NULL};
    const cli_named_input *first =
        bsearch(&wanted, index->sorted, index->count, sizeof wanted, compare);
    while (first && first > index->sorted && compare(first - 1, &wanted) == 0)
        first--;
    for (*count = 0; first && first + *count < index->sorted + index->count &&
                     compare(first + *count, &wanted) == 0;)
        ++*count;
    free(wanted.resolved);
    return first;
}

void cli_input_index_free(cli_input_index *index)
{
    for (size_t i = 0; index->sorted && i < index->count; i++)
        free(index->sorted[i].resolved);
    free(index->sorted);
}

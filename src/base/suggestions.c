#include "base/suggestions.h"

#include <ctype.h>
#include <stdio.h>

#include "base/arithmetic.h"

/* The edits that turn one into the other, whatever their case. Only their beginnings count. */
static size_t edit_distance(af_bytes a, af_bytes b)
{
    size_t width = af_min_size(b.size, AF_SUGGESTED_BYTES);
    size_t costs[AF_SUGGESTED_BYTES + 1];
    for (size_t j = 0; j <= width; j++)
        costs[j] = j;
    for (size_t i = 0; i < af_min_size(a.size, AF_SUGGESTED_BYTES); i++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 0; j < width; j++) {
            size_t replaced = diagonal + (tolower(a.data[i]) != tolower(b.data[j]));
            diagonal = costs[j + 1];
            costs[j + 1] = af_min_size(replaced, af_min_size(costs[j], diagonal) + 1);
        }
    }
    return costs[width];
}

void af_suggest(af_suggestions *found, af_bytes candidate)
{
    char text[AF_SUGGESTED_BYTES];
    (void)snprintf(text, sizeof text, "%.*s", AF_SHOW(candidate));
    size_t distance = edit_distance(found->wanted, candidate);
    size_t place = 0;
    for (; place < found->count && found->items[place].distance <= distance; place++) {
        if (strcmp(found->items[place].text, text) == 0)
            return;
    }
    if (place == AF_SUGGESTED)
        return;
    found->count += found->count < AF_SUGGESTED;
    memmove(found->items + place + 1, found->items + place,
            (found->count - place - 1) * sizeof *found->items);
    found->items[place].distance = distance;
    memcpy(found->items[place].text, text, sizeof text);
}

void af_suggest_names(af_suggestions *found, const af_names *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        af_suggest(found, af_text_bytes(candidates->items[i]));
}

const char *af_suggestions_text(af_suggestions *found)
{
    const char *opening = found->count == 1 ? "the nearest is " : "the nearest are ";
    size_t used = 0;
    for (size_t i = 0; i < found->count; i++)
        used += (size_t)snprintf(found->advice + used, sizeof found->advice - used, "%s\"%s\"",
                                 i ? ", " : opening, found->items[i].text);
    return found->count ? found->advice : "there are none";
}

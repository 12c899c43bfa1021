#include "arguments/path_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BLANKS " \t"

/* Up to the first zero byte, which no text has. */
static char *read_text(const char *file)
{
    FILE *stream = strcmp(file, "-") == 0 ? stdin : fopen(file, "r");
    char *text = NULL;
    size_t room = 0;
    ssize_t size = stream ? getdelim(&text, &room, '\0', stream) : -1;
    if (!stream || ferror(stream))
        CLI_FAIL("%s: cannot read this list of paths: %s", file, strerror(errno));
    if (stream != stdin)
        fclose(stream);
    text = cli_lasting(text);
    if (size > 0 && text[size - 1] == '\0')
        CLI_FAIL("%s: it is not UTF-8 text; save it as that, with a path or URL on each line",
                 file);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

/* Spreadsheets, R and file managers put a path in double quotes, and double any within it. */
static char *bare(char *line)
{
    line += strspn(line, BLANKS);
    char *end = line + strlen(line);
    while (end > line && strchr(BLANKS, end[-1]))
        end--;
    if (end - line >= 2 && line[0] == '"' && end[-1] == '"') {
        const char *closing = end - 1;
        end = line;
        for (const char *from = line + 1; from < closing; from++) {
            from += from[0] == '"' && from[1] == '"';
            *end++ = *from;
        }
    }
    *end = '\0';
    return line;
}

void cli_add_paths_from(const char *file, cli_list *paths)
{
    char *text = read_text(file);
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    size_t before = paths->count;
    while (text) {
        char *line = strsep(&text, "\r\n");
        if (line[strspn(line, BLANKS)] != '#' && *(line = bare(line)) != '\0')
            cli_list_add(paths, line);
    }
    if (paths->count == before)
        CLI_FAIL("%s: it lists no paths; put a path or URL on each line", file);
}

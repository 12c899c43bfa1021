/* Text split into rows and cells, with the delimiter that it appears to use. */
#ifndef AF_GENE_FILE_SHEET_H
#define AF_GENE_FILE_SHEET_H

#include "base/values.h"

typedef struct {
    af_values cells; /* without their quotes and the spaces around them */
    af_buffer ends;  /* for each row, the int64 number of cells up to its end */
    int64_t rows;
} af_sheet;

/* Takes the text of af_text_file_read. Leaves out empty rows, comments (#), Markdown fences and the
 * empty cells that end a row. The sheet is to be freed even after a failure. */
AF_MUST_USE annfeed_status af_sheet_parse(const char *text, af_sheet *sheet, annfeed_error *error);
void af_sheet_free(af_sheet *sheet);

int64_t af_sheet_width(const af_sheet *sheet, int64_t row);

/* Empty beyond the end of the row. */
af_bytes af_sheet_cell(const af_sheet *sheet, int64_t row, int64_t column);

#endif

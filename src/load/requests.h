/* How a window's rows are shared out among threads, so that nothing is decoded twice. */
#ifndef AF_LOAD_REQUESTS_H
#define AF_LOAD_REQUESTS_H

#include "load/window.h"

/* Sets each input's `is_kept`, once and for all: what reading finds out later about an array must
 * not add to the memory that is kept. */
AF_MUST_USE annfeed_status af_choose_kept_parts(annfeed_loader *loader, annfeed_error *error);

/* Cuts the sorted rows into requests, and numbers them within their datasets. */
AF_MUST_USE annfeed_status af_cut_requests(af_window *window, annfeed_error *error);

/* With the input's slots. */
af_row_request af_window_request(const af_window *window, size_t input, int64_t number);

/* Where a request meets its neighbours. Sparse rows must be measured, and not yet filled. */
af_sharing af_request_sharing(af_window *window, int64_t task);

/* Notes that for every request. */
AF_MUST_USE annfeed_status af_find_sharing(af_window *window, annfeed_error *error);

/* After a task of AF_MEASURE. Chunks are released once their task and both its neighbours have
 * ended. */
void af_note_measured(af_window *window, int64_t task);
void af_release_held_chunks(af_held_chunks *held);

#endif

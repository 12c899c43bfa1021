/* How a window's rows are shared out among threads, so that nothing is decoded twice. */
#ifndef AF_LOAD_REQUESTS_H
#define AF_LOAD_REQUESTS_H

#include "load/window.h"

/* Sets each input's `kept_parts`. */
void af_choose_kept_parts(annfeed_loader *loader);

/* Whether that part's chunks are so tall that they are decoded once and kept. */
bool af_part_is_kept(const af_loader_input *input, size_t part);

/* Cuts the sorted rows into requests, and numbers them within their datasets. */
AF_MUST_USE annfeed_status af_cut_requests(af_window *window, annfeed_error *error);

/* With the input's slots. */
af_row_request af_window_request(const af_window *window, size_t input, int64_t number);

/* Once the rows are measured: notes where each request meets its neighbours. */
AF_MUST_USE annfeed_status af_find_sharing(af_window *window, annfeed_error *error);

#endif

/* An annfeed_store over a scratch folder. It answers from threads of its own, and can misbehave. */
#ifndef TEST_SUPPORT_SERVED_STORE_H
#define TEST_SUPPORT_SERVED_STORE_H

#include "annfeed/store.h"

typedef enum {
    SERVE_WELL,
    FAIL_ONCE,
    DIE_AFTER,   /* it takes effect but fails, and so do all later ones, without effect */
    REPEAT_PUTS, /* from then on, as a client does that got no answer */
    CUT_SHORT,   /* from then on, answers lack their last byte */
    STALL,       /* from then on, until the next plan */
} store_fault;

typedef struct {
    store_fault fault;
    long step;                        /* which request, counted from 1 */
    const char *key;                  /* count only requests whose key starts so; or NULL */
    void (*meanwhile)(void *context); /* called before that request is served; or NULL */
    void *context;
} store_plan;

typedef struct {
    long requests; /* that the plan counts */
    long puts;     /* among those */
} store_tally;

typedef struct served_store served_store;

/* All such stores have one name. */
served_store *served_store_open(const char *folder, bool can_list);
annfeed_store *served_store_handle(const served_store *served);

/* Sees earlier requests answered, stalled ones too, and starts the count again. */
void served_store_plan(served_store *served, store_plan plan);
store_tally served_store_tally(served_store *served);
void served_store_close(served_store *served);

#endif

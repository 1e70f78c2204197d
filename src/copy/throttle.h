/* The rate limit, and the gauge of one worker. Safe from any thread. */
#ifndef MONGOFERRY_COPY_THROTTLE_H
#define MONGOFERRY_COPY_THROTTLE_H

#include <stdatomic.h>

#include "mongoferry/base.h"

/* Reads and writes are limited apart, since the spool lies between them. */
enum { MF_READS = 1, MF_WRITES = 2 };

typedef struct mf_throttle mf_throttle;

mf_throttle *mf_throttle_new(void);
void mf_throttle_free(mf_throttle *throttle);
/* For each second; 0 is no limit. It applies at once, also to those who wait. */
void mf_throttle_set(mf_throttle *throttle, int64_t bytes, int64_t documents);
/* The limit in bytes a second for documents of this size, or 0. */
int64_t mf_throttle_rate(mf_throttle *throttle, int64_t document_bytes);

int64_t mf_rate_in_bytes(int64_t bytes, int64_t documents, int64_t document_bytes);

typedef enum { MF_AT_WORK, MF_WAITS_FOR_TARGET, MF_WAITS_FOR_MEMORY, MF_WAITS_FOR_RATE } mf_doing;

typedef struct {
  _Atomic int64_t bytes, documents;
  _Atomic mf_doing doing;
} mf_gauge;

/* Blocks until the limit allows so much more on those `sides`, and counts it. */
void mf_throttle_pass(mf_throttle *throttle, unsigned sides, int64_t bytes, int64_t documents,
                      mf_gauge *gauge);

#endif

#ifndef MONGOFERRY_COPY_SPOOL_H
#define MONGOFERRY_COPY_SPOOL_H

#include "mongoferry/copy.h"
#include "throttle.h"

/* One chunk's share of the spool. */
typedef struct {
  char *data_path, *query_path;
  bool gzipped;
  bool discards;     /* it is only counted */
  int64_t allowance; /* while it is being written */
  int64_t size;      /* afterwards */
  mf_tally tally;
  bool whole;      /* it ends where a document does */
  bool overflowed; /* its allowance or the disk */
} mf_spooled;

enum { MF_SPOOL_WAIT = 0, MF_SPOOL_NEVER = -1 };

/* How many bytes a chunk of this estimated size may write now, or one of the two above. */
int64_t mf_spool_offer(const mf_spool *spool, int64_t estimate);
mf_spooled *mf_spool_reserve(mf_spool *spool, int64_t rank, int64_t allowance,
                             int64_t document_bytes);
/* Blocks until the pipe ends or the allowance is used up. */
bool mf_spool_fill(mf_spooled *chunk, uv_file pipe, mf_throttle *throttle, mf_gauge *gauge,
                   mf_error *err);
/* Blocks until the chunk has gone into the pipe, as plain BSON, or the pipe's reader has ended. */
bool mf_spool_pour(const mf_spooled *chunk, uv_file pipe, mf_throttle *throttle, mf_gauge *gauge,
                   mf_error *err);
/* Gives back what the dump did not use. */
void mf_spool_settle(mf_spool *spool, mf_spooled *chunk);
/* Removes the files, and frees `chunk`, which may be NULL. */
void mf_spool_release(mf_spool *spool, mf_spooled *chunk);

/* Counts the documents in a stream of BSON. Starts as {0}. */
typedef struct {
  int64_t documents;
  uint32_t length, length_read, body_left;
  bool damaged;
} mf_framing;

void mf_framing_feed(mf_framing *framing, const uint8_t *bytes, size_t length);
bool mf_framing_is_whole(const mf_framing *framing);

#endif

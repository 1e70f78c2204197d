#ifndef MONGOFERRY_COPY_SPOOL_H
#define MONGOFERRY_COPY_SPOOL_H

#include "mongoferry/copy.h"

/* One chunk's share of the spool. */
typedef struct {
  char *data_path, *query_path;
  uv_file data;
  int64_t allowance; /* while it is being written */
  int64_t size;      /* afterwards */
} mf_spooled;

enum { MF_SPOOL_WAIT = 0, MF_SPOOL_NEVER = -1 };

/* How many bytes a chunk of this estimated size may write now, or one of the two above. */
int64_t mf_spool_offer(const mf_spool *spool, int64_t estimate);
mf_spooled *mf_spool_reserve(mf_spool *spool, int64_t rank, int64_t allowance);
/* Gives back what the dump did not use, and opens the file to be read. */
bool mf_spool_settle(mf_spool *spool, mf_spooled *chunk, mf_error *err);
/* Removes the files, and frees `chunk`, which may be NULL. */
void mf_spool_release(mf_spool *spool, mf_spooled *chunk);

#endif

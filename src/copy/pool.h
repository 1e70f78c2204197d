/* A queue of work with a limit on how much of it runs at once. Starts as {0}. */
#ifndef MONGOFERRY_COPY_POOL_H
#define MONGOFERRY_COPY_POOL_H

#include "mongoferry/base.h"

typedef struct {
  int64_t rank;
  void *item;
} mf_queued;

typedef struct {
  int64_t limit; /* may change at any time; what runs already is not stopped */
  int64_t running;
  mf_queued *heap;
  size_t waiting;
} mf_pool;

void mf_pool_add(mf_pool *pool, int64_t rank, void *item);
/* The waiting item of lowest rank; NULL if there is none, or no free worker. */
void *mf_pool_peek(const mf_pool *pool);
/* Takes that item out, whatever the limit, and counts it as running until mf_pool_release. */
void *mf_pool_take(mf_pool *pool);
void mf_pool_release(mf_pool *pool);
void mf_pool_clear(mf_pool *pool);

#endif

#include "pool.h"

void mf_pool_add(mf_pool *pool, int64_t rank, void *item) {
  size_t at = pool->waiting;
  MF_PUSH(pool->heap, pool->waiting)->item = item;
  for (; at > 0 && pool->heap[(at - 1) / 2].rank > rank; at = (at - 1) / 2)
    pool->heap[at] = pool->heap[(at - 1) / 2];
  pool->heap[at] = (mf_queued){rank, item};
}

void *mf_pool_peek(const mf_pool *pool) {
  return pool->waiting > 0 && pool->running < pool->limit ? pool->heap[0].item : NULL;
}

void *mf_pool_take(mf_pool *pool) {
  mf_queued *heap = pool->heap;
  void *item = heap[0].item;
  mf_queued last = heap[--pool->waiting];
  size_t at = 0;
  for (size_t child = 1; child < pool->waiting; at = child, child = 2 * at + 1) {
    child += child + 1 < pool->waiting && heap[child + 1].rank < heap[child].rank;
    if (last.rank <= heap[child].rank)
      break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  pool->running++;
  return item;
}

void mf_pool_release(mf_pool *pool) {
  pool->running--;
}

void mf_pool_clear(mf_pool *pool) {
  bson_free(pool->heap);
  *pool = (mf_pool){0};
}

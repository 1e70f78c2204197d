#include "check.h"

#include "copy/pool.h"

static int start_all(mf_pool *pool) {
  int started = 0;
  for (; mf_pool_peek(pool); started++)
    mf_pool_take(pool);
  return started;
}

TEST(growing_starts_work_at_once_and_shrinking_lets_it_finish) {
  mf_pool pool = {.limit = 2};
  for (int i = 0; i < 10; i++)
    mf_pool_add(&pool, i, &pool);
  assert_int_equal(start_all(&pool), 2);
  pool.limit = 5;
  assert_int_equal(start_all(&pool), 3);
  pool.limit = 1;
  for (int i = 0; i < 4; i++) {
    mf_pool_release(&pool);
    assert_int_equal(start_all(&pool), 0);
  }
  mf_pool_release(&pool);
  assert_int_equal(start_all(&pool), 1);
  mf_pool_clear(&pool);
}

TEST(the_lowest_rank_always_comes_first) {
  enum { RANKS = 50 };
  int waiting[RANKS] = {0};
  uint64_t seed = 7;
  mf_pool pool = {.limit = INT64_MAX};
  for (int step = 0; step < 20000; step++) {
    if (pool.waiting == 0 || random_below(&seed, 100) < (step < 10000 ? 55 : 45)) {
      uint32_t rank = random_below(&seed, RANKS);
      waiting[rank]++;
      mf_pool_add(&pool, rank, &waiting[rank]);
      continue;
    }
    int *lowest = waiting;
    while (*lowest == 0)
      lowest++;
    assert_ptr_equal(mf_pool_take(&pool), lowest);
    --*lowest;
  }
  mf_pool_clear(&pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(growing_starts_work_at_once_and_shrinking_lets_it_finish),
      cmocka_unit_test(the_lowest_rank_always_comes_first),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

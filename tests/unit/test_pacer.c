#include "check.h"

#include "copy/pacer.h"

/* A target that serves `useful` writers at once, each taking 100 ms a page. Returns the count that
 * was used for most of the time. */
static int64_t settle(mf_pacer *pacer, int64_t *now_ms, int64_t useful, bool starved) {
  int64_t spent[MF_MOST_WRITERS + 1] = {0}, usual = 0;
  for (int64_t end = *now_ms + 900000; *now_ms < end;) {
    int64_t step = 100 / mf_min(pacer->writers, useful);
    *now_ms += step;
    spent[pacer->writers] += step;
    usual = spent[pacer->writers] > spent[usual] ? pacer->writers : usual;
    mf_pacer_note(pacer, *now_ms, 1000, starved);
  }
  return usual;
}

TEST(it_stays_low_when_the_target_is_the_limit) {
  mf_pacer pacer = {.writers = 2};
  int64_t now = 0;
  assert_int_equal(settle(&pacer, &now, 2, false), 2);
}

TEST(it_follows_the_target_up_and_down) {
  mf_pacer pacer = {.writers = 2};
  int64_t now = 0;
  assert_in_range(settle(&pacer, &now, 20, false), 17, 28);
  assert_in_range(settle(&pacer, &now, 4, false), 4, 6);
}

TEST(it_adds_none_when_the_source_is_the_limit_or_the_user_has_chosen) {
  mf_pacer starved = {.writers = 2}, fixed = {.writers = 3, .fixed = true};
  int64_t now = 0;
  assert_int_equal(settle(&starved, &now, 20, true), 2);
  assert_int_equal(settle(&fixed, &now, 20, false), 3);
  assert_int_equal(starved.extra_readers, 8);
  settle(&starved, &now, 2, false);
  assert_int_equal(starved.extra_readers, 0);
}

static bool always(void) {
  return true;
}

TEST(it_adds_none_on_a_host_with_no_cpu_to_spare) {
  mf_pacer pacer = {.writers = 2, .host_is_busy = always};
  int64_t now = 0;
  assert_int_equal(settle(&pacer, &now, 20, false), 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(it_stays_low_when_the_target_is_the_limit),
      cmocka_unit_test(it_adds_none_on_a_host_with_no_cpu_to_spare),
      cmocka_unit_test(it_follows_the_target_up_and_down),
      cmocka_unit_test(it_adds_none_when_the_source_is_the_limit_or_the_user_has_chosen),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

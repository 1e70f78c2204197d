#include "check.h"

TEST(printable_text_is_one_line_of_valid_utf8) {
  assert_text(mf_printable("a\nb\033[0m\xC3\xA9"), "a\\nb\\x1b[0m\xC3\xA9");
  assert_text(mf_printable("\xFF\xC2\x9B\xE2\x82"), "\\xff\\xc2\\x9b\\xe2\\x82");
}

TEST(integers_are_read_strictly) {
  int64_t value;
  assert_true(mf_parse_integer("-9223372036854775808", &value));
  assert_true(value == INT64_MIN);
  const char *bad[] = {"", "-", " 1", "1 ", "+1", "1.0", "0x10", "9223372036854775808"};
  for (size_t i = 0; i < MF_LENGTH(bad); i++)
    assert_false(mf_parse_integer(bad[i], &value));
}

TEST(labels) {
  assert_string_equal(mf_count_label(999).text, "999");
  assert_string_equal(mf_count_label(-123456).text, "-123,456");
  assert_string_equal(mf_noun_label(1, "index").text, "1 index");
  assert_string_equal(mf_noun_label(1000, "index").text, "1,000 indexes");
  assert_string_equal(mf_size_label(1536 * MF_MB).text, "1.5 GB");
  assert_string_equal(mf_duration_label(187000).text, "3m 07s");
  assert_string_equal(mf_time_label(1709210096000).text, "2024-02-29T12:34:56Z");
}

TEST(the_nearest_word_must_be_near) {
  mf_nearest nearest = {.wanted = "Ordrs"};
  mf_nearest_offer(&nearest, "customers");
  assert_null(nearest.best);
  mf_nearest_offer(&nearest, "borders");
  mf_nearest_offer(&nearest, "orders");
  assert_string_equal(nearest.best, "orders");
}

TEST(a_long_roll_counts_what_it_leaves_out) {
  mf_roll roll = {0};
  mf_error err;
  assert_true(mf_roll_is_empty(&roll, "lost", "", &err));
  for (int i = 0; i < 1000; i++)
    mf_roll_add(&roll, ", ", "item%04d", i);
  assert_false(mf_roll_is_empty(&roll, "lost", "", &err));
  assert_mentions(err.message, "lost item0000, item0001");
  assert_mentions(err.message, "item0060 and 939 more");
}

TEST(redaction) {
  mf_secret_add("s3cret");
  assert_text(mf_redact("to mongodb://u:p%!x(MISSING)@h/ with s3cret: no"), "to *** with ***: no");
  assert_text(mf_redact("E11000 index: n_1 dup key: { n: 5 }"), "E11000 index: n_1");
  assert_text(mf_redact("Can't extract geo keys: { a: 1 } bad"), "Can't extract geo keys: {...}");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(printable_text_is_one_line_of_valid_utf8),
      cmocka_unit_test(integers_are_read_strictly),
      cmocka_unit_test(labels),
      cmocka_unit_test(the_nearest_word_must_be_near),
      cmocka_unit_test(a_long_roll_counts_what_it_leaves_out),
      cmocka_unit_test(redaction),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

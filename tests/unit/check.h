/* cmocka, with the headers that it needs first. */
#ifndef MONGOFERRY_TESTS_CHECK_H
#define MONGOFERRY_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "mongoferry/base.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Frees `actual`. */
static inline void assert_text(char *actual, const char *expected) {
  assert_non_null(actual);
  assert_string_equal(actual, expected);
  bson_free(actual);
}

static inline void assert_mentions(const char *text, const char *part) {
  if (!strstr(text, part))
    fail_msg("\"%s\" does not mention \"%s\"", text, part);
}

/* xorshift, so that a seed means the same everywhere. */
static inline uint32_t random_below(uint64_t *seed, uint32_t limit) {
  *seed ^= *seed << 13;
  *seed ^= *seed >> 7;
  *seed ^= *seed << 17;
  return (uint32_t)(*seed % limit);
}

#endif

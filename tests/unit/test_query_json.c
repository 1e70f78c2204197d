#include "check.h"

#include "mongoferry/mongo.h"

static mf_error err;

static bson_t *read_value(const char *value) {
  char *text = bson_strdup_printf("{\"a\": %s}", value);
  json_t *object = json_loads(text, JSON_ALLOW_NUL, NULL);
  assert_non_null(object);
  bson_t *query = mf_query_from_json(object, &err);
  json_decref(object);
  bson_free(text);
  return query;
}

static void assert_reads(const char *value, bson_t *expected) {
  bson_t *query = read_value(value);
  if (!query || !bson_equal(query, expected))
    fail_msg("%s was misread", value);
  bson_destroy(query);
  bson_destroy(expected);
}

TEST(operators_stay_operators) {
  assert_reads("{\"$type\": \"date\"}", BCON_NEW("a", "{", "$type", "date", "}"));
  assert_reads("{\"$type\": [1]}", BCON_NEW("a", "{", "$type", "[", BCON_INT32(1), "]", "}"));
  assert_reads("{\"$regex\": \"x\", \"$ne\": \"y\"}",
               BCON_NEW("a", "{", "$regex", "x", "$ne", "y", "}"));
}

TEST(numbers_keep_their_value) {
  assert_reads("2147483647", BCON_NEW("a", BCON_INT32(INT32_MAX)));
  assert_reads("9007199254740993", BCON_NEW("a", BCON_INT64(9007199254740993)));
  assert_reads("1.0", BCON_NEW("a", BCON_DOUBLE(1)));
  assert_reads("{\"$numberLong\": \"1\"}", BCON_NEW("a", BCON_INT64(1)));
}

TEST(dates) {
  const struct {
    const char *value;
    int64_t ms;
  } cases[] = {
      {"\"1970-01-01\"", 0},
      {"\"2024-02-29T12:34:56Z\"", 1709210096000},
      {"\"2024-02-29 12:34:56\"", 1709210096000},
      {"\"2024-02-29T14:34:56.5+02:00\"", 1709210096500},
      {"\"2024-02-29T07:04:56.123999-0530\"", 1709210096123},
      {"\"2024-02-29T13:34+01\"", 1709210040000},
      {"\"1900-03-01T00:00:00Z\"", -2203891200000},
      {"-5", -5},
      {"{\"$numberLong\": \"1709210096000\"}", 1709210096000},
  };
  for (size_t i = 0; i < MF_LENGTH(cases); i++) {
    char *value = bson_strdup_printf("{\"$date\": %s}", cases[i].value);
    assert_reads(value, BCON_NEW("a", BCON_DATE_TIME(cases[i].ms)));
    bson_free(value);
  }
}

TEST(binary_values) {
  const uint8_t bytes[16] = {0xC8, 0xED, [15] = 1};
  assert_reads("{\"$uuid\": \"c8ed0000-0000-0000-0000-000000000001\"}",
               BCON_NEW("a", BCON_BIN(BSON_SUBTYPE_UUID, bytes, 16)));
  assert_reads("{\"$binary\": {\"base64\": \"yO0=\", \"subType\": \"80\"}}",
               BCON_NEW("a", BCON_BIN(BSON_SUBTYPE_USER, bytes, 2)));
  assert_reads("{\"$binary\": \"yO0=\", \"$type\": \"00\"}",
               BCON_NEW("a", BCON_BIN(BSON_SUBTYPE_BINARY, bytes, 2)));
}

TEST(a_bad_value_is_never_guessed) {
  const char *bad[] = {
      "{\"$oid\": \"zzzzzzzzzzzzzzzzzzzzzzzz\"}",
      "{\"$oid\": \"65ba1378f1d2a3b4c5d6e7f8\", \"$gt\": 1}",
      "{\"$numberDecimal\": \"junk\"}",
      "{\"$numberDouble\": \"1,5\"}",
      "{\"$numberInt\": \"2147483648\"}",
      "{\"$numberLong\": \"18446744073709551617\"}",
      "{\"$timestamp\": {\"t\": 4294967297, \"i\": 0}}",
      "{\"$date\": \"2023-02-29\"}",
      "{\"$date\": \"2024-01-01T25:00:00Z\"}",
      "{\"$date\": \"01/02/2024\"}",
      "{\"$date\": \"2024-01-01T00:00:00 CET\"}",
      "{\"$uuid\": \"c8ed\"}",
      "{\"$binary\": {\"base64\": \"!\", \"subType\": \"00\"}}",
      "{\"$regularExpression\": {\"pattern\": \"a\", \"options\": \"g\"}}",
  };
  for (size_t i = 0; i < MF_LENGTH(bad); i++) {
    if (read_value(bad[i]))
      fail_msg("%s was accepted", bad[i]);
    assert_mentions(err.hint, "write it like");
  }
}

TEST(nesting_is_limited) {
  char deep[401] = {0};
  memset(deep, '[', 200);
  memset(deep + 200, ']', 200);
  assert_null(read_value(deep));
  assert_mentions(err.message, "nested more than 90");
}

static bool survives(bson_t *query) {
  bool result = mf_query_survives_json(query);
  bson_destroy(query);
  return result;
}

TEST(what_json_would_change_is_known) {
  assert_true(survives(BCON_NEW("_id", "{", "$gte", "{", "", "a\"\\", "}", "$type", "date", "}")));
  assert_false(
      survives(BCON_NEW("_id", "{", "$gte", "{", "$oid", "65ba1378f1d2a3b4c5d6e7f8", "}", "}")));
  assert_false(survives(BCON_NEW("_id", "[", "{", "a", "{", "$numberLong", "1", "}", "}", "]")));
  assert_false(survives(BCON_NEW("_id", "\xFF")));
  assert_false(survives(BCON_NEW("\xFF", "a")));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(operators_stay_operators),
      cmocka_unit_test(numbers_keep_their_value),
      cmocka_unit_test(dates),
      cmocka_unit_test(binary_values),
      cmocka_unit_test(a_bad_value_is_never_guessed),
      cmocka_unit_test(nesting_is_limited),
      cmocka_unit_test(what_json_would_change_is_known),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Reading and comparing options and index specs. */
#include "specs.h"

static bool server_owns(const char *field) {
  static const char *const owned[] = {"v", "ns", "uuid", "flags", "autoIndexId", "temp"};
  for (size_t i = 0; i < MF_LENGTH(owned); i++)
    if (mf_equal(owned[i], field))
      return true;
  return false;
}

void mf_append_portable(bson_t *out, const bson_t *fields) {
  for (bson_iter_t field = mf_items(fields); bson_iter_next(&field);)
    if (!server_owns(bson_iter_key(&field)))
      bson_append_iter(out, NULL, 0, &field);
}

bool mf_is_id_index(const bson_t *spec) {
  return mf_equal(mf_get_text(spec, "name"), "_id_") || mf_get_bool(spec, "clustered");
}

/* Servers rewrite a plain setting's type: 1 to true, or 60.0 to 60. */
static bool same_setting(const bson_iter_t *a, const bson_iter_t *b) {
  bool plain = (BSON_ITER_HOLDS_NUMBER(a) || BSON_ITER_HOLDS_BOOL(a)) &&
               (BSON_ITER_HOLDS_NUMBER(b) || BSON_ITER_HOLDS_BOOL(b));
  return mf_same_value(a, b) || (plain && bson_iter_as_double(a) == bson_iter_as_double(b));
}

/* A later server adds its own defaults inside these. */
static bool is_open_group(const char *field) {
  return mf_equal(field, "timeseries") || mf_equal(field, "clusteredIndex");
}

const char *mf_option_not_in(const bson_t *wanted, const bson_t *actual) {
  for (bson_iter_t field = mf_items(wanted); bson_iter_next(&field);) {
    const char *name = bson_iter_key(&field);
    bson_iter_t other;
    bson_t group, other_group;
    if (server_owns(name))
      continue;
    if (!actual || !bson_iter_init_find(&other, actual, name)) {
      /* A setting that is off need not be listed. */
      if (BSON_ITER_HOLDS_BOOL(&field) && !bson_iter_bool(&field))
        continue;
      return name;
    }
    if (is_open_group(name) && mf_view(&field, &group) && mf_view(&other, &other_group)
            ? mf_option_not_in(&group, &other_group) != NULL
            : !same_setting(&field, &other))
      return name;
  }
  return NULL;
}

static bool has_collation(const bson_t *spec) {
  const char *locale = mf_get_text(spec, "collation.locale");
  return locale && !mf_equal(locale, "simple");
}

static bool lists_index(const bson_t *indexes, const bson_t *wanted) {
  bson_t spec;
  for (bson_iter_t items = mf_items(indexes); mf_next_document(&items, &spec);)
    if (!mf_option_not_in(wanted, &spec) && has_collation(wanted) == has_collation(&spec))
      return true;
  return false;
}

const char *mf_index_not_in(const bson_t *wanted, const bson_t *actual) {
  bson_t spec;
  for (bson_iter_t items = mf_items(wanted); mf_next_document(&items, &spec);)
    if (!mf_is_id_index(&spec) && !lists_index(actual, &spec))
      return mf_get_text(&spec, "name");
  return NULL;
}

static void add_due(bson_t *expiring, const char *field, const bson_t *rule, int64_t unix_ms) {
  int64_t seconds = mf_clamp(mf_get_number(rule, "expireAfterSeconds"), 0, INT64_MAX / 2000);
  bson_t *due = BCON_NEW(field, "{", "$lte", BCON_DATE_TIME(unix_ms - seconds * 1000), "}");
  bson_t partial;
  mf_get_document(rule, "partialFilterExpression", &partial);
  mf_push(expiring, mf_query_both(due, &partial));
  bson_destroy(due);
}

void mf_add_expiring(bson_t *expiring, const bson_t *options, const bson_t *indexes,
                     int64_t unix_ms) {
  const char *time_field = mf_get_text(options, "timeseries.timeField");
  char *bucket_field = time_field ? bson_strdup_printf("control.min.%s", time_field) : NULL;
  if (mf_has(options, "expireAfterSeconds"))
    add_due(expiring, bucket_field ? bucket_field : "_id", options, unix_ms);
  bson_t spec, key;
  for (bson_iter_t items = mf_items(indexes); mf_next_document(&items, &spec);) {
    mf_get_document(&spec, "key", &key);
    bson_iter_t field = mf_items(&key);
    if (mf_has(&spec, "expireAfterSeconds") && bson_iter_next(&field))
      add_due(expiring, bucket_field ? bucket_field : bson_iter_key(&field), &spec, unix_ms);
  }
  bson_free(bucket_field);
}

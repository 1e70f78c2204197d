/* A chunk for each common value of a field, and one for all the rest. */
#include "partition.h"

enum { MOST_VALUES = 2000, MOST_VALUE_BYTES = 256 * 1024 };

static bson_t *counting_stages(const mf_cutting *cutting, const char *field, const bson_t *single) {
  char *path = bson_strdup_printf("$%s", field);
  bson_t *stages = bson_new();
  mf_push(stages, BCON_NEW("$match", BCON_DOCUMENT(cutting->scope)));
  mf_push(stages, BCON_NEW("$match", BCON_DOCUMENT(single)));
  mf_push(stages, BCON_NEW("$group", "{", "_id", BCON_UTF8(path), "n", "{", "$sum", BCON_INT32(1),
                           "}", "}"));
  mf_push(stages, BCON_NEW("$sort", "{", "n", BCON_INT32(-1), "}"));
  mf_push(stages, BCON_NEW("$limit", BCON_INT32(MOST_VALUES)));
  bson_free(path);
  return stages;
}

/* Null also matches a missing field, and a regular expression would be run: those join the rest.
 * So do documents, since $in refuses some. */
static bool has_own_chunk(const bson_iter_t *value) {
  return BSON_ITER_HOLDS_BOOL(value) ||
         (mf_range_can_end_at(value) && !BSON_ITER_HOLDS_DOCUMENT(value));
}

static bson_t *holding(const char *field, const bson_t *values, const bson_t *single) {
  bson_t *one_of = BCON_NEW(field, "{", "$in", BCON_ARRAY(values), "}");
  bson_t *query = mf_query_both(one_of, single);
  bson_destroy(one_of);
  return query;
}

static bool add_values(const mf_cutting *cutting, const char *field, const bson_t *single,
                       const bson_t *groups) {
  bson_t values = BSON_INITIALIZER, group;
  int64_t rest = cutting->documents;
  uint32_t count = 0;
  bool ok = true;
  for (bson_iter_t items = mf_items(groups), value; ok && mf_next_document(&items, &group);) {
    if (!mf_find(&group, "_id", &value) || !has_own_chunk(&value))
      continue;
    bson_t one = BSON_INITIALIZER;
    bson_append_iter(&one, "0", -1, &value);
    bson_append_iter(&values, MF_KEY(count++), -1, &value);
    bson_t *where = holding(field, &one, single);
    ok = mf_add_matching(cutting, where, mf_get_number(&group, "n"));
    rest -= mf_get_number(&group, "n");
    bson_destroy(where);
    bson_destroy(&one);
  }
  bson_t *any = holding(field, &values, single);
  bson_t *others = BCON_NEW("$nor", "[", BCON_DOCUMENT(any), "]");
  ok = ok && (count == 0 || mf_add_matching(cutting, others, mf_max(rest, 0)));
  bson_destroy(others);
  bson_destroy(any);
  bson_destroy(&values);
  return ok;
}

bool mf_cut_by_field(const mf_cutting *cutting) {
  const char *field = mf_get_text(cutting->collection->partitioning, "fields.0");
  bson_t conditions = BSON_INITIALIZER, groups = BSON_INITIALIZER, group;
  mf_require_single(&conditions, field);
  bson_t *single = BCON_NEW("$and", BCON_ARRAY(&conditions));
  mf_cursor cursor;
  mf_aggregate(&cursor, cutting, counting_stages(cutting, field, single));
  for (uint32_t count = 0; mf_cursor_next(&cursor, &group); count++)
    if (groups.len + group.len <= MOST_VALUE_BYTES)
      BSON_APPEND_DOCUMENT(&groups, MF_KEY(count), &group);
  bool ok = mf_cursor_close(&cursor) && add_values(cutting, field, single, &groups);
  bson_destroy(single);
  bson_destroy(&groups);
  bson_destroy(&conditions);
  return ok;
}

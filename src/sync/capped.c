/* A capped collection's order, which changes by key cannot always keep: the two sides make room at
 * different moments, and some servers report no evictions. */
#include "internal.h"

#include <xxhash.h>

const char mf_draft_prefix[] = "mongoferry.draft.";

static bool digest_in_order(mf_errand *errand, bool from, uint64_t *digest) {
  mf_reader reader;
  mf_errand_read(errand, &reader, from, NULL, false);
  *digest = 0;
  for (mf_page page; mf_reader_next(&reader, &page); bson_free(page.block)) {
    bson_t array, document;
    BSON_ASSERT(bson_init_static(&array, page.array, page.length));
    for (bson_iter_t each = mf_items(&array); mf_next_document(&each, &document);)
      *digest = XXH3_64bits_withSeed(bson_get_data(&document), document.len, *digest);
  }
  return mf_reader_close(&reader);
}

bool mf_capped_agree(mf_errand *errand, bool *agree) {
  uint64_t wanted, held = 0;
  bool ok = digest_in_order(errand, true, &wanted) && digest_in_order(errand, false, &held);
  *agree = wanted == held;
  return ok;
}

static bool fill(mf_errand *errand, const char *draft) {
  mf_sink sink = mf_errand_sink(errand, draft);
  sink.optimistic = true;
  mf_reader reader;
  mf_errand_read(errand, &reader, true, NULL, false);
  bool ok = true;
  for (mf_page page; ok && mf_reader_next(&reader, &page); bson_free(page.block))
    ok = mf_sink_write(&sink, &page, &errand->err);
  return mf_reader_close(&reader) && ok;
}

static bool carry_indexes(mf_errand *errand, const mf_end *draft) {
  mf_conn *to = &errand->links->target;
  mf_collection copy = {.source = errand->pair.target, .target = *draft};
  bool ok = mf_list_indexes(to, &errand->pair.target, false, &copy.indexes, &errand->err) &&
            (mf_indexes_to_build(&copy) == 0 || mf_indexes_build(to, &copy, 0, 1, &errand->err));
  bson_destroy(copy.indexes);
  return ok;
}

/* Under another name first, so that the written side is never without its copy. */
bool mf_capped_rebuild(mf_errand *errand, const bson_t *options) {
  mf_conn *to = &errand->links->target;
  const mf_end *real = &errand->pair.target;
  mf_end draft = {.db = real->db,
                  .name =
                      bson_strdup_printf("%s%016" PRIx64, mf_draft_prefix,
                                         (uint64_t)XXH3_64bits(real->name, strlen(real->name)))};
  mf_log(MF_DEBUG, "%s: copying it again, in its order",
         mf_namespace_of(&errand->pair.source).text);
  bool ok = mf_drop(to, &draft, &errand->err) &&
            mf_create(to, &draft, MF_COLLECTION, options, &errand->err) &&
            fill(errand, draft.name) && carry_indexes(errand, &draft) &&
            mf_write_command(to, "admin",
                             BCON_NEW("renameCollection", BCON_UTF8(mf_namespace_of(&draft).text),
                                      "to", BCON_UTF8(mf_namespace_of(real).text), "dropTarget",
                                      BCON_BOOL(true)),
                             NULL, &errand->err);
  mf_error later;
  if (!ok)
    mf_drop(to, &draft, &later);
  bson_free(draft.name);
  return ok;
}

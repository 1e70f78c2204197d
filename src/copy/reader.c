#include "mongoferry/copy.h"

#include <xxhash.h>

static const int64_t batch_bytes = MF_MB;
enum { BLIND_BATCH = 16 };

static int64_t batch_size(const mf_read *read, int64_t document_bytes) {
  return document_bytes > 0 ? mf_clamp(batch_bytes / document_bytes, 1, read->most_documents)
                            : BLIND_BATCH;
}

void mf_reader_open(mf_reader *reader, mf_conn *conn, const mf_read *read, mf_error *err) {
  bson_t *command =
      BCON_NEW("find", BCON_UTF8(read->collection), "filter", BCON_DOCUMENT(read->query),
               "batchSize", BCON_INT64(batch_size(read, read->document_bytes)));
  if (read->natural_order)
    BCON_APPEND(command, "hint", "{", "$natural", BCON_INT32(1), "}");
  mf_cursor_open(&reader->cursor, conn, read->db, command, err);
  reader->read = *read;
  reader->tally = (mf_tally){0};
}

bool mf_reader_next(mf_reader *reader) {
  mf_cursor *cursor = &reader->cursor;
  if (!mf_cursor_next_batch(cursor))
    return false;
  mf_tally batch = {0};
  uint64_t digest = 0;
  bson_t document;
  while (mf_next_document(&cursor->items, &document)) {
    batch.documents++;
    batch.bytes += document.len;
    if (reader->read.digests)
      digest += XXH3_64bits(bson_get_data(&document), document.len);
  }
  batch.digest = (int64_t)digest;
  mf_tally_add(&reader->tally, &batch, 1);
  reader->count = (uint32_t)batch.documents;
  cursor->batch_size = batch_size(&reader->read, batch.bytes / mf_max(batch.documents, 1));
  /* The iterator stops early at bytes that it cannot parse. */
  if (cursor->items.err_off != 0)
    cursor->failed = !mf_fail(cursor->err, "the %s sent a damaged batch", cursor->conn->uri->side);
  return !cursor->failed;
}

bool mf_reader_close(mf_reader *reader) {
  return mf_cursor_close(&reader->cursor);
}

/* From a dump's pipe into its spool file, counting the documents on the way. */
#include "spool.h"

#include <errno.h>
#include <zlib.h>

enum { BLOCK_BYTES = 256 * 1024, TRICKLE_BYTES = 32 * 1024, LENGTH_BYTES = 4 };

void mf_framing_feed(mf_framing *framing, const uint8_t *bytes, size_t length) {
  for (const uint8_t *end = bytes + length; bytes < end;) {
    if (framing->body_left > 0) {
      size_t skipped = BSON_MIN((size_t)(end - bytes), framing->body_left);
      bytes += skipped;
      framing->body_left -= (uint32_t)skipped;
      continue;
    }
    framing->length |= (uint32_t)*bytes++ << (8 * framing->length_read++);
    if (framing->length_read == LENGTH_BYTES) {
      framing->damaged |= framing->length <= LENGTH_BYTES;
      framing->body_left = framing->length - LENGTH_BYTES;
      framing->length = framing->length_read = 0;
      framing->documents++;
    }
  }
}

bool mf_framing_is_whole(const mf_framing *framing) {
  return !framing->damaged && framing->body_left == 0 && framing->length_read == 0;
}

static bool fail_to_write(mf_spooled *chunk, mf_error *err) {
  int cause = errno;
  chunk->overflowed = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  return mf_fail_system(err, uv_translate_sys_error(cause), "write", chunk->data_path);
}

static bool fits(const mf_spooled *chunk) {
  /* gzip adds a header, a trailer, and a few bytes to each block. */
  return chunk->tally.bytes + chunk->tally.bytes / 1000 + 64 <= chunk->allowance;
}

static bool pump(mf_spooled *chunk, uv_file pipe, gzFile out, char *block, mf_error *err) {
  mf_framing framing = {0};
  int length;
  while ((length = mf_file_read_some(pipe, block, BLOCK_BYTES)) > 0) {
    chunk->tally.bytes += length;
    chunk->overflowed = !fits(chunk);
    if (chunk->overflowed)
      return mf_fail(err, "the chunk outgrew its share of the spool");
    mf_framing_feed(&framing, (const uint8_t *)block, (size_t)length);
    if (gzwrite(out, block, (unsigned)length) != length)
      return fail_to_write(chunk, err);
    /* mongodump writes 4 KB at a time, and waking for each would cost more than the copying. */
    if (length < TRICKLE_BYTES)
      uv_sleep(1);
  }
  chunk->tally.documents = framing.documents;
  chunk->whole = mf_framing_is_whole(&framing);
  return length == 0 || mf_fail_system(err, length, "read", "the output of mongodump");
}

bool mf_spool_fill(mf_spooled *chunk, uv_file pipe, mf_error *err) {
  uv_file file;
  if (!mf_file_open(chunk->data_path, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_TRUNC, &file, err)) {
    chunk->overflowed = err->code == UV_ENOSPC;
    return false;
  }
  gzFile out = gzdopen(file, chunk->gzipped ? "wb0" : "wbT");
  BSON_ASSERT(out);
  gzbuffer(out, BLOCK_BYTES / 2);
  char *block = bson_malloc(BLOCK_BYTES);
  bool ok = pump(chunk, pipe, out, block, err);
  bson_free(block);
  return gzclose(out) == Z_OK ? ok : ok && fail_to_write(chunk, err);
}

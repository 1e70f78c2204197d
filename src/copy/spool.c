#include "spool.h"

static const int64_t most_spare_disk = 2048 * MF_MB;

/* An estimate is rough, and a dump that outgrows its allowance is wasted. */
enum { ALLOWANCE_FACTOR = 2, GENEROUS_SHARES = 64 };

/* mongorestore reads a plain file with two system calls a document, but buffers a gzip file. For
 * small documents, gzip with no compression saves it a third of its time. */
enum { LARGEST_GZIPPED_DOCUMENT = 2048 };

static int64_t spare_part(int64_t free_disk) {
  return mf_min(free_disk / 4, most_spare_disk);
}

int64_t mf_spool_limit(int64_t asked, int64_t free_disk) {
  return asked > 0 ? mf_min(asked, free_disk - spare_part(free_disk)) : free_disk / 2;
}

bool mf_spool_open(mf_spool *spool, const char *folder, int64_t limit, mf_error *err) {
  mf_path_remove(folder);
  /* What cannot be removed is another user's, who could read whatever went into it. */
  if (mf_path_exists(folder))
    return mf_fail_system(err, UV_EACCES, "clear the spool", folder);
  if (!mf_folder_create(folder, err))
    return false;
  int64_t free_disk = mf_max(mf_disk_free(folder), 0);
  *spool = (mf_spool){.folder = bson_strdup(folder),
                      .limit = mf_spool_limit(limit, free_disk),
                      .spare_disk = spare_part(free_disk)};
  return true;
}

void mf_spool_close(mf_spool *spool) {
  if (spool->folder)
    mf_path_remove(spool->folder);
  mf_replace(&spool->folder, NULL);
}

int64_t mf_spool_offer(const mf_spool *spool, int64_t estimate) {
  if (!spool->folder)
    return MF_SPOOL_NEVER;
  /* Others write to the same disk, so look each time. */
  int64_t room =
      mf_min(spool->limit - spool->held, mf_disk_free(spool->folder) - spool->spare_disk) -
      spool->promised;
  int64_t wanted = estimate * ALLOWANCE_FACTOR;
  if (room >= wanted)
    return mf_clamp(spool->limit / GENEROUS_SHARES, wanted, room);
  if (spool->held + spool->promised > 0)
    return MF_SPOOL_WAIT;
  return room >= estimate ? room : MF_SPOOL_NEVER;
}

mf_spooled *mf_spool_reserve(mf_spool *spool, int64_t rank, int64_t allowance,
                             int64_t document_bytes) {
  mf_spooled *chunk = bson_malloc0(sizeof *chunk);
  chunk->gzipped = document_bytes < LARGEST_GZIPPED_DOCUMENT;
  chunk->data_path =
      bson_strdup_printf("%s/%" PRIx64 ".bson%s", spool->folder, rank, chunk->gzipped ? ".gz" : "");
  chunk->query_path = bson_strdup_printf("%s/%" PRIx64 ".query", spool->folder, rank);
  chunk->allowance = allowance;
  spool->promised += allowance;
  return chunk;
}

void mf_spool_settle(mf_spool *spool, mf_spooled *chunk) {
  chunk->size = mf_max(mf_file_size(chunk->data_path), 0);
  spool->held += chunk->size;
  spool->promised -= chunk->allowance;
  chunk->allowance = 0;
  mf_path_remove(chunk->query_path);
}

void mf_spool_release(mf_spool *spool, mf_spooled *chunk) {
  if (!chunk)
    return;
  spool->held -= chunk->size;
  spool->promised -= chunk->allowance;
  mf_path_remove(chunk->data_path);
  mf_path_remove(chunk->query_path);
  MF_FREE(chunk->data_path, chunk->query_path, chunk);
}

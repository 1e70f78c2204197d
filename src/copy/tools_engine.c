/* One chunk through mongodump, the spool and mongorestore. */
#include "work.h"

static const int64_t restore_batch_bytes = 2 * MF_MB;
enum { MOST_RESTORE_BATCH = 10000 };

static mf_transfer *begin_transfer(mf_work *work, const mf_end *end,
                                   void (*done)(mf_transfer *transfer)) {
  mf_copy *copy = work->copy;
  const mf_ends *ends = copy->setup.ends;
  bool reads = end == &work->collection->source;
  work->transfer = bson_malloc0(sizeof *work->transfer);
  *work->transfer = (mf_transfer){.tools = copy->setup.tools,
                                  .uri = reads ? ends->source_uri : ends->target_uri,
                                  .server = reads ? &ends->source : &ends->target,
                                  .db = end->db,
                                  .collection = end->name,
                                  .data = work->spooled->data,
                                  .done = done,
                                  .owner = work};
  work->next = copy->with_tools;
  copy->with_tools = work;
  return work->transfer;
}

static mf_work *end_transfer(mf_transfer *transfer) {
  mf_work *work = transfer->owner;
  mf_work **link = &work->copy->with_tools;
  while (*link != work)
    link = &(*link)->next;
  *link = work->next;
  work->transfer = NULL;
  return work;
}

bool mf_dump_admit(mf_work *work) {
  mf_copy *copy = work->copy;
  const mf_pool *restores = &copy->pools[MF_RESTORE];
  /* A chunk that is restored soon is read back from memory, and may never reach the disk. */
  if ((int64_t)restores->waiting >= restores->limit)
    return false;
  int64_t allowance = mf_spool_offer(copy->setup.spool, work->chunk.weight);
  if (allowance > 0)
    work->spooled = mf_spool_reserve(copy->setup.spool, mf_work_rank(work), allowance);
  return allowance != MF_SPOOL_WAIT;
}

static void pass_to_driver(mf_work *work) {
  mf_log(MF_INFO, "%s: chunk %" PRId64 " goes through the driver, as the spool has no room for it",
         mf_namespace_of(&work->collection->source).text, work->chunk.number + 1);
  mf_work_pass_on(work, MF_DRIVE);
}

static void dump_ended(mf_transfer *transfer) {
  mf_work *work = end_transfer(transfer);
  bool full = transfer->out_of_space || transfer->err.code == UV_ENOSPC ||
              mf_file_size(work->spooled->data) >= work->spooled->allowance;
  if (transfer->ok && mf_spool_settle(work->copy->setup.spool, work->spooled, &transfer->err)) {
    work->dumped = (mf_tally){.documents = transfer->documents, .bytes = work->spooled->size};
    if (work->dumped.documents == 0 && work->dumped.bytes == 0)
      mf_work_finish_chunk(work, &work->dumped);
    else
      mf_work_pass_on(work, MF_RESTORE);
  } else if (full) {
    pass_to_driver(work);
  } else {
    mf_work_fail(work, MF_DUMP, &transfer->err);
  }
  bson_free(transfer);
}

static bool write_query(const mf_work *work, mf_transfer *transfer) {
  bson_t *query = mf_chunk_query(work->collection, &work->chunk);
  char *json = bson_as_canonical_extended_json(query, NULL);
  transfer->query_file = work->spooled->query_path;
  bool ok = json ? mf_file_write(transfer->query_file, json, &transfer->err)
                 : mf_fail(&transfer->err, "its query cannot be written as JSON");
  bson_free(json);
  bson_destroy(query);
  return ok;
}

void mf_dump_step_start(mf_work *work) {
  mf_spooled *spooled = work->spooled;
  if (!spooled) {
    pass_to_driver(work);
    return;
  }
  mf_transfer *transfer = begin_transfer(work, &work->collection->source, dump_ended);
  bool ready = write_query(work, transfer) &&
               mf_file_open(spooled->data_path, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_TRUNC,
                            &spooled->data, &transfer->err);
  transfer->data = spooled->data;
  transfer->size_limit = spooled->allowance;
  if (!ready || !mf_dump_start(work->copy->setup.loop, transfer))
    dump_ended(transfer);
}

static void restore_ended(mf_transfer *transfer) {
  mf_work *work = end_transfer(transfer);
  if (transfer->ok && transfer->documents == work->dumped.documents) {
    mf_work_finish_chunk(work, &work->dumped);
  } else {
    if (transfer->ok)
      mf_fail(&transfer->err, "mongorestore wrote %" PRId64 " of the %" PRId64 " documents dumped",
              transfer->documents, work->dumped.documents);
    /* The driver can tell what is there already, and names the document at fault if there is one.
     */
    transfer->err.retryable = true;
    mf_work_fail(work, MF_DRIVE, &transfer->err);
  }
  bson_free(transfer);
}

void mf_restore_step_start(mf_work *work) {
  mf_transfer *transfer = begin_transfer(work, &work->collection->target, restore_ended);
  int64_t document_bytes = mf_max(work->dumped.bytes / mf_max(work->dumped.documents, 1), 1);
  transfer->writers = work->copy->insertion_workers;
  transfer->batch_documents = mf_clamp(restore_batch_bytes / document_bytes, 1, MOST_RESTORE_BATCH);
  transfer->ignores_validator = mf_has_validator(work->collection);
  if (!mf_restore_start(work->copy->setup.loop, transfer))
    restore_ended(transfer);
}

/* One chunk through mongodump, the spool and mongorestore. */
#include "work.h"

static const int64_t restore_batch_bytes = 2 * MF_MB;
enum { MOST_RESTORE_BATCH = 20000 };

/* A running tool. A dump also has a thread that reads its output, and ends when both have. */
typedef struct {
  mf_transfer transfer;
  mf_work *work;
  mf_task filling;
  uv_file pipe;
  int unfinished;
} tool_step;

static tool_step *begin_step(mf_work *work, void (*done)(mf_transfer *transfer)) {
  mf_copy *copy = work->copy;
  const mf_ends *ends = copy->setup.ends;
  bool reads = work->step == MF_DUMP;
  const mf_end *end = reads ? &work->collection->source : &work->collection->target;
  tool_step *step = bson_malloc0(sizeof *step);
  step->work = work;
  step->transfer = (mf_transfer){.tools = copy->setup.tools,
                                 .uri = reads ? ends->source_uri : ends->target_uri,
                                 .server = reads ? &ends->source : &ends->target,
                                 .db = end->db,
                                 .collection = end->name,
                                 .done = done,
                                 .owner = step};
  work->transfer = &step->transfer;
  work->next = copy->with_tools;
  copy->with_tools = work;
  return step;
}

static mf_work *end_step(const tool_step *step) {
  mf_work *work = step->work;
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
    work->spooled = mf_spool_reserve(copy->setup.spool, mf_work_rank(work), allowance,
                                     mf_document_bytes(work->collection));
  return allowance != MF_SPOOL_WAIT;
}

static void pass_to_driver(mf_work *work) {
  mf_log(MF_INFO, "%s: chunk %" PRId64 " goes through the driver, as the spool has no room for it",
         mf_namespace_of(&work->collection->source).text, work->chunk.number + 1);
  mf_work_pass_on(work, MF_DRIVE);
}

/* A dump that dies mid-cursor leaves output that parses, so its word and our count must agree. */
static bool prove_dump(const tool_step *step, const mf_spooled *spooled, mf_error *err) {
  const mf_transfer *dump = &step->transfer;
  if (!step->filling.ok || !dump->ok) {
    *err = step->filling.ok ? dump->err : step->filling.err;
    return false;
  }
  if (spooled->whole && spooled->tally.documents == dump->documents)
    return true;
  mf_fail(err, "mongodump reported %s, but gave %" PRId64 "%s",
          mf_noun_label(dump->documents, "document").text, spooled->tally.documents,
          spooled->whole ? "" : ", the last of them cut short");
  err->retryable = true;
  return false;
}

static void end_dump_part(tool_step *step) {
  if (--step->unfinished > 0)
    return;
  mf_work *work = end_step(step);
  mf_spooled *spooled = work->spooled;
  mf_error err;
  if (spooled->overflowed) {
    pass_to_driver(work);
  } else if (!prove_dump(step, spooled, &err)) {
    mf_work_fail(work, MF_DUMP, &err);
  } else if (spooled->tally.documents == 0) {
    mf_work_finish_chunk(work, &spooled->tally);
  } else {
    mf_spool_settle(work->copy->setup.spool, spooled);
    mf_work_pass_on(work, MF_RESTORE);
  }
  bson_free(step);
}

static void dump_exited(mf_transfer *transfer) {
  end_dump_part(transfer->owner);
}

static bool fill_spool(mf_task *task, mf_links *links) {
  (void)links;
  const tool_step *step = task->data;
  return mf_spool_fill(step->work->spooled, step->pipe, &task->err);
}

static void spool_filled(mf_task *task) {
  tool_step *step = task->data;
  if (!task->ok)
    mf_transfer_kill(&step->transfer);
  mf_file_close(&step->pipe);
  end_dump_part(step);
}

static bool write_query(const mf_work *work, mf_error *err) {
  bson_t *query = mf_chunk_query(work->collection, &work->chunk);
  char *json = bson_as_canonical_extended_json(query, NULL);
  bool ok = json ? mf_file_write(work->spooled->query_path, json, err)
                 : mf_fail(err, "its query cannot be written as JSON");
  work->spooled->overflowed = !ok && err->code == UV_ENOSPC;
  bson_free(json);
  bson_destroy(query);
  return ok;
}

void mf_dump_step_start(mf_work *work) {
  if (!work->spooled) {
    pass_to_driver(work);
    return;
  }
  tool_step *step = begin_step(work, dump_exited);
  step->transfer.file = work->spooled->query_path;
  step->filling = (mf_task){.work = fill_spool, .done = spool_filled, .data = step, .ok = true};
  if (write_query(work, &step->transfer.err) &&
      mf_dump_start(work->copy->setup.loop, &step->transfer, &step->pipe)) {
    step->unfinished = 2;
    mf_crew_start(work->copy->setup.ends->crew, &step->filling);
  } else {
    end_dump_part(step);
  }
}

static void restore_exited(mf_transfer *restore) {
  tool_step *step = restore->owner;
  mf_work *work = end_step(step);
  const mf_tally *dumped = &work->spooled->tally;
  if (restore->ok && restore->documents == dumped->documents) {
    mf_work_finish_chunk(work, dumped);
  } else {
    if (restore->ok)
      mf_fail(&restore->err, "mongorestore wrote %" PRId64 " of the %" PRId64 " documents dumped",
              restore->documents, dumped->documents);
    /* The driver can tell what is there already, and names the document at fault, if any. */
    restore->err.retryable = true;
    mf_work_fail(work, MF_DRIVE, &restore->err);
  }
  bson_free(step);
}

void mf_restore_step_start(mf_work *work) {
  mf_transfer *restore = &begin_step(work, restore_exited)->transfer;
  const mf_spooled *spooled = work->spooled;
  int64_t document_bytes = spooled->tally.bytes / spooled->tally.documents;
  restore->file = spooled->data_path;
  restore->gzipped = spooled->gzipped;
  restore->writers = work->copy->insertion_workers;
  restore->batch_documents = mf_clamp(restore_batch_bytes / document_bytes, 1, MOST_RESTORE_BATCH);
  restore->ignores_validator = mf_has_validator(work->collection);
  if (!mf_restore_start(work->copy->setup.loop, restore))
    restore_exited(restore);
}

/* One chunk from a reader to a sink, on a thread of the crew. */
#include "work.h"

typedef struct {
  mf_task task;
  mf_work *work;
  mf_tally tally;
} drive;

int64_t mf_document_bytes(const mf_collection *collection) {
  return collection->estimated_bytes / mf_max(collection->estimated_documents, 1);
}

/* Ignoring a validator takes a privilege of its own, so it is asked for only where needed. */
bool mf_has_validator(const mf_collection *collection) {
  return mf_has(collection->target.options, "validator");
}

static mf_existing_rule existing_rule(const mf_options *options) {
  return mf_option_on(options, MF_OPT_UPSERT)   ? MF_EXISTING_REPLACED
         : mf_option_on(options, MF_OPT_APPEND) ? MF_EXISTING_IS_KEPT
                                                : MF_EXISTING_IS_OURS;
}

static bool copy_chunk(mf_task *task, mf_links *links) {
  drive *step = task->data;
  const mf_work *work = step->work;
  const mf_collection *collection = work->collection;
  const mf_copy_setup *setup = &work->copy->setup;
  mf_namespace from = mf_data_name(collection, &collection->source);
  mf_namespace to = mf_data_name(collection, &collection->target);
  bson_t *query = mf_chunk_query(collection, &work->chunk);
  mf_read read = {.db = collection->source.db,
                  .collection = from.text,
                  .query = query,
                  .natural_order = mf_keeps_order(collection),
                  .digests = mf_collection_is_merged(collection),
                  .document_bytes = mf_document_bytes(collection),
                  .most_documents = setup->ends->target.largest_batch};
  mf_sink sink = {.conn = &links->target,
                  .server = &setup->ends->target,
                  .db = collection->target.db,
                  .collection = to.text,
                  .rule = existing_rule(setup->options),
                  .ordered = read.natural_order,
                  .ignores_validator = mf_has_validator(collection),
                  .expects_existing = work->chunk.repeated};
  mf_reader reader;
  mf_reader_open(&reader, &links->source, &read, &task->err);
  bool ok = true;
  while (ok && mf_reader_next(&reader))
    ok = (!work->copy->failed || mf_fail(&task->err, "the job has stopped")) &&
         mf_sink_write(&sink, &reader.cursor.batch, reader.count, &task->err);
  step->tally = reader.tally;
  step->tally.existing = sink.existing;
  bson_destroy(query);
  return mf_reader_close(&reader) && ok;
}

static void chunk_copied(mf_task *task) {
  drive *step = task->data;
  if (task->ok)
    mf_work_finish_chunk(step->work, &step->tally);
  else
    mf_work_fail(step->work, MF_DRIVE, &task->err);
  bson_free(step);
}

void mf_drive_start(mf_work *work) {
  drive *step = bson_malloc0(sizeof *step);
  step->task = (mf_task){.work = copy_chunk, .done = chunk_copied, .data = step};
  step->work = work;
  mf_crew_start(work->copy->setup.ends->crew, &step->task);
}

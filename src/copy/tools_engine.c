/* One chunk through mongodump, the spool and mongorestore. */
#include "work.h"

static const int64_t restore_batch_bytes = 2 * MF_MB;
enum { MOST_RESTORE_BATCH = 20000 };

/* A running tool. It ends when the process has, and any thread that serves its pipe or asks the
 * server about it. */
typedef struct tool_step tool_step;
struct tool_step {
  mf_transfer transfer;
  mf_work *work;
  mf_task piping, asking;
  uv_file pipe;
  int unfinished;
  void (*conclude)(tool_step *step);
  int64_t signs, signs_at_ms; /* of life, and when they last changed */
  bool asks, doubted, hung;
};

static void end_part(tool_step *step) {
  if (--step->unfinished > 0)
    return;
  step->work->transfer = NULL;
  if (step->hung && !step->transfer.ok) {
    mf_error *err = &step->transfer.err;
    mf_fail(err, "%s made no progress for %s, and was stopped",
            step->work->step == MF_DUMP ? "mongodump" : "mongorestore",
            mf_option_text(step->work->copy->setup.options, MF_OPT_STALL_TIMEOUT));
    err->retryable = err->by_tool = true;
  }
  step->conclude(step);
  bson_free(step);
}

static void tool_exited(mf_transfer *transfer) {
  end_part(transfer->owner);
}

static void pipe_served(mf_task *task) {
  tool_step *step = task->data;
  if (!task->ok)
    mf_transfer_kill(&step->transfer);
  mf_file_close(&step->pipe);
  end_part(step);
}

static void serve_pipe(tool_step *step, bool (*work)(mf_task *task, mf_links *links)) {
  step->unfinished++;
  step->piping = (mf_task){.work = work, .done = pipe_served, .data = step};
  mf_crew_start(step->work->copy->setup.ends->crew, &step->piping);
}

static int64_t stall_ms(const tool_step *step) {
  return mf_option_number(step->work->copy->setup.options, MF_OPT_STALL_TIMEOUT);
}

static bool shows_life(tool_step *step) {
  const mf_gauge *gauge = &step->work->gauge;
  int64_t signs = step->transfer.news + gauge->bytes;
  bool alive = signs != step->signs || gauge->doing == MF_WAITS_FOR_RATE;
  step->signs = signs;
  if (alive)
    step->signs_at_ms = mf_steady_ms();
  step->doubted &= !alive;
  return alive;
}

static bool ask_server(mf_task *task, mf_links *links) {
  (void)links;
  const tool_step *step = task->data;
  const mf_transfer *tool = &step->transfer;
  return mf_server_works_for_tool(tool->uri, tool->db, tool->collection, stall_ms(step));
}

static void server_answered(mf_task *task) {
  tool_step *step = task->data;
  step->asks = false;
  step->signs_at_ms = mf_steady_ms();
  /* One look can fall between a command's end and its answer, so it takes two. */
  bool idle = !task->ok && !shows_life(step);
  if (idle && step->doubted && mf_transfer_pid(&step->transfer) > 0) {
    step->hung = true;
    mf_transfer_kill(&step->transfer);
  }
  step->doubted = idle;
  end_part(step);
}

void mf_tool_patrol(mf_work *work) {
  /* A restore tells how far it is only so often. */
  enum { REPORT_MS = 3500 };
  tool_step *step = work->transfer->owner;
  int64_t allowed = mf_max(stall_ms(step) / 2, work->step == MF_RESTORE ? REPORT_MS : 0);
  if (step->asks || shows_life(step) || mf_steady_ms() - step->signs_at_ms < allowed)
    return;
  step->asks = true;
  step->unfinished++;
  step->asking = (mf_task){.work = ask_server, .done = server_answered, .data = step};
  mf_crew_start(work->copy->setup.ends->crew, &step->asking);
}

static tool_step *begin_step(mf_work *work, void (*conclude)(tool_step *step)) {
  mf_copy *copy = work->copy;
  const mf_ends *ends = copy->setup.ends;
  bool reads = work->step == MF_DUMP;
  const mf_end *end = reads ? &work->collection->source : &work->collection->target;
  tool_step *step = bson_malloc0(sizeof *step);
  step->work = work;
  step->conclude = conclude;
  step->unfinished = 1;
  step->piping.ok = true;
  step->signs_at_ms = mf_steady_ms();
  step->transfer = (mf_transfer){.tools = copy->setup.tools,
                                 .uri = reads ? ends->source_uri : ends->target_uri,
                                 .server = reads ? &ends->source : &ends->target,
                                 .db = end->db,
                                 .collection = end->name,
                                 .done = tool_exited,
                                 .owner = step};
  work->transfer = &step->transfer;
  return step;
}

const char *mf_dump_admit(mf_work *work) {
  mf_copy *copy = work->copy;
  const mf_pool *restores = &copy->pools[MF_RESTORE];
  /* A chunk that is restored soon is read back from memory, and may never reach the disk. */
  if ((int64_t)restores->waiting >= restores->limit)
    return "enough dumped chunks wait for a restore worker";
  int64_t allowance = mf_spool_offer(copy->setup.spool, work->chunk.weight);
  if (allowance > 0) {
    work->spooled = mf_spool_reserve(copy->setup.spool, mf_work_rank(work), allowance,
                                     mf_document_bytes(work->collection));
    work->spooled->discards = !copy->setup.ends->has_target;
  }
  return allowance == MF_SPOOL_WAIT ? "the spool is full" : NULL;
}

static void pass_to_driver(mf_work *work) {
  mf_log(MF_INFO, "%s: chunk %" PRId64 " goes through the driver, as the spool has no room for it",
         mf_namespace_of(&work->collection->source).text, work->chunk.number + 1);
  mf_work_pass_on(work, MF_DRIVE);
}

/* A dump that dies mid-cursor leaves output that parses, so its word and our count must agree. */
static bool prove_dump(const tool_step *step, const mf_spooled *spooled, mf_error *err) {
  const mf_transfer *dump = &step->transfer;
  if (!step->piping.ok || !dump->ok) {
    *err = step->piping.ok ? dump->err : step->piping.err;
    return false;
  }
  if (spooled->whole && spooled->tally.documents == dump->documents)
    return true;
  mf_fail(err, "mongodump reported %s, but gave %" PRId64 "%s",
          mf_noun_label(dump->documents, "document").text, spooled->tally.documents,
          spooled->whole ? "" : ", the last of them cut short");
  err->retryable = err->by_tool = true;
  return false;
}

static void conclude_dump(tool_step *step) {
  mf_work *work = step->work;
  mf_spooled *spooled = work->spooled;
  mf_error err;
  if (spooled->overflowed) {
    pass_to_driver(work);
  } else if (!prove_dump(step, spooled, &err)) {
    /* On a very slow link one batch can look like a hang, and the driver can tell the two apart. */
    work->hangs += step->hung;
    mf_work_fail(work, work->hangs > 1 ? MF_DRIVE : MF_DUMP, &err);
  } else if (spooled->tally.documents == 0 || spooled->discards) {
    mf_work_finish_chunk(work, &spooled->tally);
  } else {
    mf_spool_settle(work->copy->setup.spool, spooled);
    mf_work_pass_on(work, MF_RESTORE);
  }
}

static bool fill_spool(mf_task *task, mf_links *links) {
  (void)links;
  const tool_step *step = task->data;
  mf_work *work = step->work;
  return mf_spool_fill(work->spooled, step->pipe, work->copy->throttle, &work->gauge, &task->err);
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
  tool_step *step = begin_step(work, conclude_dump);
  step->transfer.file = work->spooled->query_path;
  if (write_query(work, &step->transfer.err) &&
      mf_dump_start(work->copy->setup.loop, &step->transfer, &step->pipe))
    serve_pipe(step, fill_spool);
  else
    end_part(step);
}

static void conclude_restore(tool_step *step) {
  mf_transfer *restore = &step->transfer;
  mf_work *work = step->work;
  const mf_tally *dumped = &work->spooled->tally;
  if (restore->ok && restore->documents == dumped->documents) {
    mf_work_finish_chunk(work, dumped);
  } else {
    if (!step->piping.ok)
      restore->err = step->piping.err;
    else if (restore->ok)
      mf_fail(&restore->err, "mongorestore wrote %" PRId64 " of the %" PRId64 " documents dumped",
              restore->documents, dumped->documents);
    /* The driver can tell what is there already, and names the document at fault, if any. */
    restore->err.by_tool |= !restore->err.retryable;
    restore->err.retryable = true;
    mf_work_fail(work, MF_DRIVE, &restore->err);
  }
}

static bool pour_spool(mf_task *task, mf_links *links) {
  (void)links;
  const tool_step *step = task->data;
  mf_work *work = step->work;
  return mf_spool_pour(work->spooled, step->pipe, work->copy->throttle, &work->gauge, &task->err);
}

void mf_restore_step_start(mf_work *work) {
  mf_copy *copy = work->copy;
  tool_step *step = begin_step(work, conclude_restore);
  mf_transfer *restore = &step->transfer;
  const mf_spooled *spooled = work->spooled;
  int64_t document_bytes = spooled->tally.bytes / spooled->tally.documents;
  int64_t rate = mf_throttle_rate(copy->throttle, document_bytes);
  int64_t batch_bytes = rate > 0 ? mf_min(rate / 4, restore_batch_bytes) : restore_batch_bytes;
  restore->file = spooled->data_path;
  restore->gzipped = spooled->gzipped;
  restore->writers = mf_option_number(copy->setup.options, MF_OPT_INSERTION_WORKERS);
  restore->batch_documents = mf_clamp(batch_bytes / document_bytes, 1, MOST_RESTORE_BATCH);
  restore->ignores_validator = mf_has_validator(work->collection);
  /* Left to read the file itself, it would hit the target with a whole chunk at full speed. */
  if (!mf_restore_start(copy->setup.loop, restore, rate > 0 ? &step->pipe : NULL))
    end_part(step);
  else if (rate > 0)
    serve_pipe(step, pour_spool);
}

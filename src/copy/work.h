/* What the scheduler shares with the steps that it runs. */
#ifndef MONGOFERRY_COPY_WORK_H
#define MONGOFERRY_COPY_WORK_H

#include "conveyor.h"
#include "pool.h"
#include "spool.h"

/* Each step has a pool. Those that free resources come first. */
typedef enum {
  MF_RESTORE,
  MF_DUMP,
  MF_DRIVE,
  MF_DRIVE_TINY,
  MF_INDEX,
  MF_PREPARE,
  MF_STEP_COUNT
} mf_step_kind;

/* A collection on its way through a step of its own, or one of its chunks. */
typedef struct mf_work mf_work;
struct mf_work {
  mf_copy *copy;
  mf_collection *collection;
  mf_chunk chunk; /* its bounds are NULL for a collection's step */
  mf_step_kind step;
  mf_spooled *spooled;
  mf_transfer *transfer; /* while a tool runs */
  mf_work *next;         /* among the running */
  int64_t began_ms;      /* its present step */
  mf_gauge gauge;

  mf_attempts attempts;
  int64_t furthest; /* the most documents that one try has moved */
  int64_t hangs;    /* of its dumps */
  /* While it waits to try again it keeps its place in the pool, so that an outage does not draw in
   * every other chunk. */
  char *fault;
  bool waits_for_server;
  int64_t not_before_ms;
  mf_step_kind retry;
};

/* What the scheduler knows of a collection beyond what is saved. */
typedef struct {
  int64_t works, builds; /* that have not ended */
  bool needs_new_chunks; /* once its works have ended */
} mf_track;

struct mf_copy {
  mf_copy_setup setup;
  mf_pool pools[MF_STEP_COUNT];
  mf_conveyor *conveyor;
  mf_throttle *throttle;
  mf_work *running;
  const char *holds_back[MF_STEP_COUNT]; /* why a pool with room starts nothing, or NULL */
  int64_t broken_collections;            /* whose tools would not work */
  size_t uncopied;                       /* collections that still have documents to write */
  mf_track *tracks;                      /* by position */
  uv_idle_t dispatcher;
  uv_timer_t patrol;
  const char *hold; /* why nothing new starts, or NULL */
  bool restore_failed_in_hold, pausing, idle;
  atomic_bool failed;
  mf_error failure;
};

/* A running step ends with exactly one of these. */
void mf_work_finish(mf_work *work);
void mf_work_pass_on(mf_work *work, mf_step_kind next);
/* After a passing fault the work goes to `retry`, with a delay. In faults.c. */
void mf_work_fail(mf_work *work, mf_step_kind retry, const mf_error *cause);

void mf_work_finish_chunk(mf_work *work, const mf_tally *tally);
/* Saves a change to the work's chunk, of which `before` is the earlier form. */
void mf_work_save_chunk(mf_work *work, const mf_chunk *before);
/* Takes over the chunk's bounds. */
void mf_copy_add_chunk(mf_copy *copy, mf_collection *collection, mf_chunk *chunk);
/* Saves the collection at a new stage, and queues what follows. */
void mf_copy_advance(mf_copy *copy, mf_collection *collection, mf_stage stage);
int64_t mf_work_rank(const mf_work *work);
/* Thousands of tiny collections would drown the terminal, so theirs go to the job's log only. */
mf_level mf_log_level_of(const mf_collection *collection);
bool mf_is_tiny_collection(const mf_collection *collection);

void mf_dispatch_soon(mf_copy *copy);
bool mf_work_is_abandoned(const mf_work *work);

/* faults.c */
void mf_copy_stop(mf_copy *copy, const mf_error *err);
/* Queues again the works whose wait is over, or pointless. */
void mf_wake_delayed(mf_copy *copy);
bool mf_copy_waits_for_server(const mf_copy *copy);

/* workers.c */
void mf_workers_choose(mf_copy *copy);
/* Lets the readers follow the writers. */
void mf_workers_adapt(mf_copy *copy);

/* collection_steps.c */
void mf_prepare_start(mf_work *work);
void mf_index_start(mf_work *work);
/* How many index builds follow the documents. Each is a work, numbered as a chunk is. */
int64_t mf_builds_after_copy(const mf_copy *copy, const mf_collection *collection);

/* tools_engine.c */
/* Why the dump cannot start now. With NULL it has its share of the spool, or has none and will
 * pass the chunk to the driver. */
const char *mf_dump_admit(mf_work *work);
/* Has the work's tool replaced if it has hung. */
void mf_tool_patrol(mf_work *work);
void mf_dump_step_start(mf_work *work);
void mf_restore_step_start(mf_work *work);

/* driver_engine.c */
void mf_drive_start(mf_work *work);

#endif

#include "mongoferry/mongo.h"

#include <stdatomic.h>

typedef struct hand hand;
struct hand {
  mf_crew *crew;
  uv_thread_t thread;
  uv_sem_t wake;
  mf_task *task; /* NULL on waking means "go home" */
  hand *next_idle, *next;
};

struct mf_crew {
  uv_async_t bell;
  const mf_uri *source, *target;
  uv_mutex_t mutex; /* guards `idle`, `finished` and `trouble` */
  hand *idle;       /* a stack, so that the hands with open connections are used first */
  mf_task *finished;
  char *trouble;
  hand *all;
  int64_t at_once;
  const mf_patience *patience;
};

static void run_hand(void *argument) {
  hand *self = argument;
  mf_crew *crew = self->crew;
  mf_links links = {.source.uri = crew->source, .target.uri = crew->target};
  for (uv_sem_wait(&self->wake); self->task; uv_sem_wait(&self->wake)) {
    mf_task *task = self->task;
    task->ok = task->work(task, &links);
    mf_conn_close_if_faulty(&links.source);
    mf_conn_close_if_faulty(&links.target);
    uv_mutex_lock(&crew->mutex);
    self->task = NULL;
    self->next_idle = crew->idle;
    crew->idle = self;
    task->next = crew->finished;
    crew->finished = task;
    uv_mutex_unlock(&crew->mutex);
    uv_async_send(&crew->bell);
  }
  mf_conn_close(&links.source);
  mf_conn_close(&links.target);
}

static void deliver_finished(uv_async_t *bell) {
  mf_crew *crew = bell->data;
  uv_mutex_lock(&crew->mutex);
  mf_task *task = crew->finished;
  crew->finished = NULL;
  uv_mutex_unlock(&crew->mutex);
  while (task) {
    mf_task *next = task->next;
    task->done(task);
    task = next;
  }
}

mf_crew *mf_crew_new(uv_loop_t *loop, const mf_uri *source, const mf_uri *target) {
  mf_crew *crew = bson_malloc0(sizeof *crew);
  crew->source = source;
  crew->target = target;
  crew->at_once = 2;
  BSON_ASSERT(uv_mutex_init(&crew->mutex) == 0);
  BSON_ASSERT(uv_async_init(loop, &crew->bell, deliver_finished) == 0);
  crew->bell.data = crew;
  return crew;
}

void mf_crew_configure(mf_crew *crew, int64_t at_once, const mf_patience *patience) {
  crew->at_once = at_once;
  crew->patience = patience;
}

static hand *hire(mf_crew *crew) {
  hand *hired = bson_malloc0(sizeof *hired);
  hired->crew = crew;
  hired->next = crew->all;
  crew->all = hired;
  BSON_ASSERT(uv_sem_init(&hired->wake, 0) == 0);
  BSON_ASSERT(uv_thread_create(&hired->thread, run_hand, hired) == 0);
  return hired;
}

void mf_crew_start(mf_crew *crew, mf_task *task) {
  uv_mutex_lock(&crew->mutex);
  hand *chosen = crew->idle;
  if (chosen)
    crew->idle = chosen->next_idle;
  uv_mutex_unlock(&crew->mutex);
  if (!chosen)
    chosen = hire(crew);
  chosen->task = task;
  uv_sem_post(&chosen->wake);
}

static void free_crew(uv_handle_t *bell) {
  mf_crew *crew = bell->data;
  uv_mutex_destroy(&crew->mutex);
  MF_FREE(crew->trouble, crew);
}

void mf_crew_free(mf_crew *crew) {
  if (!crew)
    return;
  for (hand *each = crew->all; each; each = each->next)
    uv_sem_post(&each->wake);
  while (crew->all) {
    hand *leaving = crew->all;
    crew->all = leaving->next;
    uv_thread_join(&leaving->thread);
    uv_sem_destroy(&leaving->wake);
    bson_free(leaving);
  }
  uv_close((uv_handle_t *)&crew->bell, free_crew);
}

typedef struct {
  mf_step *step;
  void *context;
  size_t count;
  mf_crew *crew;
  atomic_size_t next;
  size_t running;
  bool ok;
  mf_error *err;
} series;

static void note_trouble(mf_crew *crew, const char *trouble) {
  uv_mutex_lock(&crew->mutex);
  mf_replace(&crew->trouble, trouble);
  uv_mutex_unlock(&crew->mutex);
}

char *mf_crew_trouble(mf_crew *crew) {
  uv_mutex_lock(&crew->mutex);
  char *trouble = bson_strdup(crew->trouble);
  uv_mutex_unlock(&crew->mutex);
  return trouble;
}

static bool try_step(series *all, size_t index, mf_links *links, mf_error *err) {
  mf_attempts attempts = {0};
  for (int64_t began = mf_steady_ms(); !all->step(all->context, index, links, err);
       began = mf_steady_ms()) {
    int64_t delay =
        err->retryable && all->crew->patience
            ? mf_retry_delay(all->crew->patience, &attempts, mf_steady_ms() - began, err)
            : -1;
    if (delay < 0)
      return false;
    mf_conn_close_if_faulty(&links->source);
    mf_conn_close_if_faulty(&links->target);
    note_trouble(all->crew, err->message);
    uv_sleep((unsigned)delay);
  }
  if (attempts.failures > 0)
    note_trouble(all->crew, NULL);
  return true;
}

static bool take_steps(mf_task *task, mf_links *links) {
  series *all = task->data;
  for (size_t index = all->next++; index < all->count; index = all->next++) {
    if (!try_step(all, index, links, &task->err)) {
      all->next = all->count;
      return false;
    }
  }
  return true;
}

static void steps_taken(mf_task *task) {
  series *all = task->data;
  if (!task->ok && all->ok) {
    all->ok = false;
    *all->err = task->err;
  }
  all->running--;
}

bool mf_crew_each(mf_crew *crew, size_t count, mf_step *step, void *context, mf_error *err) {
  size_t at_once = BSON_MIN(count, (size_t)crew->at_once);
  series all = {step, context, count, crew, .running = at_once, .ok = true, .err = err};
  mf_task *tasks = bson_malloc(at_once * sizeof *tasks);
  for (size_t i = 0; i < at_once; i++) {
    tasks[i] = (mf_task){.work = take_steps, .done = steps_taken, .data = &all};
    mf_crew_start(crew, &tasks[i]);
  }
  while (all.running > 0)
    uv_run(crew->bell.loop, UV_RUN_ONCE);
  bson_free(tasks);
  return all.ok;
}

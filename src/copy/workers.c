/* How many workers of each kind there are: as the user says, else by the machine and the links. */
#include "work.h"

enum {
  BUSY_IDLE_PERCENT = 15,
  INDEX_WORKERS = 3,
  NEAR_WRITERS = 2,
  DISTANT_WRITERS = 3,
  MOST_CHOSEN_READERS = 16
};

static int64_t given_or(const mf_copy *copy, mf_option_id option, int64_t fallback) {
  int64_t given = mf_option_number(copy->setup.options, option);
  return given > 0 ? given : fallback;
}

/* Since the last call. On a near link, more writers cannot help a host with no CPU to spare. */
static bool host_is_busy(void) {
  static uint64_t last_idle, last_total;
  uv_cpu_info_t *cpus = NULL;
  int count = 0;
  if (uv_cpu_info(&cpus, &count) < 0)
    return false;
  uint64_t idle = 0, total = 0;
  for (int i = 0; i < count; i++) {
    const struct uv_cpu_times_s *times = &cpus[i].cpu_times;
    idle += times->idle;
    total += times->idle + times->user + times->nice + times->sys + times->irq;
  }
  uv_free_cpu_info(cpus, count);
  bool busy = (idle - last_idle) * 100 < (total - last_total) * BUSY_IDLE_PERCENT;
  last_idle = idle;
  last_total = total;
  return busy;
}

void mf_workers_choose(mf_copy *copy) {
  const mf_ends *ends = copy->setup.ends;
  bool far_target = ends->target.is_distant;
  int64_t half_the_cores = uv_available_parallelism() / 2;
  int64_t writers = far_target ? DISTANT_WRITERS : NEAR_WRITERS;
  mf_pool *pools = copy->pools;
  /* Other processes work while one connects or ends. */
  pools[MF_DUMP].limit = given_or(copy, MF_OPT_DUMP_WORKERS, mf_clamp(half_the_cores, 2, 8));
  pools[MF_RESTORE].limit =
      given_or(copy, MF_OPT_RESTORE_WORKERS, mf_clamp(half_the_cores, far_target ? 3 : 1, 8));
  copy->insertion_workers = mf_option_number(copy->setup.options, MF_OPT_INSERTION_WORKERS);
  copy->fixed_readers = mf_option_number(copy->setup.options, MF_OPT_READ_WORKERS);
  pools[MF_PREPARE].limit = mf_round_trips_at_once(ends);
  pools[MF_DRIVE_TINY].limit = given_or(copy, MF_OPT_DRIVER_WORKERS, mf_round_trips_at_once(ends));
  pools[MF_INDEX].limit = INDEX_WORKERS;
  mf_pacer pacer = {.writers = given_or(copy, MF_OPT_DRIVER_WORKERS, writers),
                    .fixed = mf_option_number(copy->setup.options, MF_OPT_DRIVER_WORKERS) > 0,
                    .host_is_busy = far_target ? NULL : host_is_busy};
  copy->conveyor = mf_conveyor_new(
      ends->target_uri, mf_option_number(copy->setup.options, MF_OPT_MEMORY_MB) * MF_MB, &pacer);
}

void mf_workers_adapt(mf_copy *copy) {
  int64_t fewest = copy->setup.ends->source.is_distant ? 4 : 2;
  int64_t chosen = mf_clamp(mf_conveyor_readers(copy->conveyor), fewest, MOST_CHOSEN_READERS);
  copy->pools[MF_DRIVE].limit = copy->fixed_readers > 0 ? copy->fixed_readers : chosen;
}

void mf_copy_resize(mf_copy *copy, mf_option_id workers, int64_t count) {
  switch (workers) {
  case MF_OPT_DUMP_WORKERS:
    copy->pools[MF_DUMP].limit = count;
    break;
  case MF_OPT_RESTORE_WORKERS:
    copy->pools[MF_RESTORE].limit = count;
    break;
  case MF_OPT_INSERTION_WORKERS:
    copy->insertion_workers = count;
    break;
  case MF_OPT_READ_WORKERS:
    copy->fixed_readers = count;
    break;
  default:
    copy->pools[MF_DRIVE_TINY].limit = count;
    mf_conveyor_fix_writers(copy->conveyor, count);
  }
  mf_dispatch_soon(copy);
}

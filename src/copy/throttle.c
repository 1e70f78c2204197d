#include "throttle.h"

enum { SIDES = 2, UNITS = 2, LOOK_AGAIN_NS = 20 * 1000 * 1000 };

/* How much unused time may be made up for, which evens out the pauses between pages. */
static const double burst_seconds = 0.1;

/* A queue: each comer adds to `asked`, and waits until `granted` has grown as far. */
typedef struct {
  double asked, granted;
} bucket;

struct mf_throttle {
  uv_mutex_t mutex;
  uv_cond_t changed;
  int64_t rates[UNITS]; /* bytes, then documents */
  bucket buckets[SIDES][UNITS];
  uint64_t filled_ns;
};

mf_throttle *mf_throttle_new(void) {
  mf_throttle *throttle = bson_malloc0(sizeof *throttle);
  BSON_ASSERT(uv_mutex_init(&throttle->mutex) == 0);
  BSON_ASSERT(uv_cond_init(&throttle->changed) == 0);
  throttle->filled_ns = uv_hrtime();
  return throttle;
}

void mf_throttle_free(mf_throttle *throttle) {
  uv_cond_destroy(&throttle->changed);
  uv_mutex_destroy(&throttle->mutex);
  bson_free(throttle);
}

static void fill(mf_throttle *throttle) {
  uint64_t now = uv_hrtime();
  double seconds = (double)(now - throttle->filled_ns) / 1e9;
  throttle->filled_ns = now;
  for (int i = 0; i < SIDES * UNITS; i++) {
    bucket *each = &throttle->buckets[i / UNITS][i % UNITS];
    double rate = (double)throttle->rates[i % UNITS], most = each->asked + rate * burst_seconds;
    each->granted = rate > 0 ? BSON_MIN(each->granted + rate * seconds, most) : each->asked;
  }
}

void mf_throttle_set(mf_throttle *throttle, int64_t bytes, int64_t documents) {
  uv_mutex_lock(&throttle->mutex);
  fill(throttle);
  throttle->rates[0] = bytes;
  throttle->rates[1] = documents;
  uv_cond_broadcast(&throttle->changed);
  uv_mutex_unlock(&throttle->mutex);
}

int64_t mf_throttle_rate(mf_throttle *throttle, int64_t document_bytes) {
  uv_mutex_lock(&throttle->mutex);
  int64_t rate = mf_rate_in_bytes(throttle->rates[0], throttle->rates[1], document_bytes);
  uv_mutex_unlock(&throttle->mutex);
  return rate;
}

int64_t mf_rate_in_bytes(int64_t bytes, int64_t documents, int64_t document_bytes) {
  int64_t by_documents = documents * mf_max(document_bytes, 1);
  return bytes > 0 && by_documents > 0 ? mf_min(bytes, by_documents) : mf_max(bytes, by_documents);
}

static bool is_granted(mf_throttle *throttle, const double *tickets) {
  fill(throttle);
  for (int i = 0; i < SIDES * UNITS; i++)
    if (throttle->buckets[i / UNITS][i % UNITS].granted < tickets[i])
      return false;
  return true;
}

void mf_throttle_pass(mf_throttle *throttle, unsigned sides, int64_t bytes, int64_t documents,
                      mf_gauge *gauge) {
  double tickets[SIDES * UNITS] = {0};
  uv_mutex_lock(&throttle->mutex);
  fill(throttle);
  for (int i = 0; i < SIDES * UNITS; i++)
    if (sides >> (i / UNITS) & 1U)
      tickets[i] = throttle->buckets[i / UNITS][i % UNITS].asked +=
          (double)(i % UNITS ? documents : bytes);
  while (!is_granted(throttle, tickets)) {
    gauge->doing = MF_WAITS_FOR_RATE;
    uv_cond_timedwait(&throttle->changed, &throttle->mutex, LOOK_AGAIN_NS);
  }
  uv_mutex_unlock(&throttle->mutex);
  gauge->doing = MF_AT_WORK;
  gauge->bytes += bytes;
  gauge->documents += documents;
}

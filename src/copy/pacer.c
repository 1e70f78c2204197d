#include "pacer.h"

enum {
  WINDOW_MS = 1000,
  PAGES_PER_WRITER = 4,
  FIRST_REST = 8,
  LONGEST_REST = 120,
  MOST_EXTRA_READERS = 8
};

/* Each writer more costs the target CPU for every document, so a small gain is none. */
static const double worthwhile_gain = 1.15, tolerated_loss = 0.97;

static void judge_trial(mf_pacer *pacer, double rate) {
  bool more = pacer->writers > pacer->proven_writers;
  if (rate < pacer->proven_rate * (more ? worthwhile_gain : tolerated_loss)) {
    pacer->writers = pacer->proven_writers;
    pacer->rest = mf_clamp(pacer->rest * 2, FIRST_REST, LONGEST_REST);
    pacer->resting = pacer->rest;
    pacer->tries_fewer = more;
  }
  pacer->proven_writers = 0;
}

static void begin_trial(mf_pacer *pacer, double rate) {
  int64_t now = pacer->writers;
  int64_t next = pacer->tries_fewer && now > pacer->fewest
                     ? mf_max(now * 2 / 3, pacer->fewest)
                     : mf_min(now + mf_max(now / 2, 1), MF_MOST_WRITERS);
  pacer->tries_fewer = next <= now;
  pacer->proven_writers = next != now ? now : 0;
  pacer->proven_rate = rate;
  pacer->writers = next;
}

void mf_pacer_note(mf_pacer *pacer, int64_t now_ms, int64_t effort, bool starved) {
  if (pacer->fewest == 0) {
    pacer->fewest = pacer->writers;
    pacer->began_ms = now_ms;
    /* The first window is slow, and would make any trial look good. */
    pacer->resting = 1;
    return;
  }
  pacer->effort += effort;
  pacer->pages++;
  pacer->starved += starved;
  int64_t elapsed = now_ms - pacer->began_ms;
  if (elapsed < WINDOW_MS || pacer->pages < pacer->writers * PAGES_PER_WRITER)
    return;
  double rate = (double)pacer->effort / (double)elapsed;
  bool hungry = pacer->starved * 2 >= pacer->pages;
  bool busy = pacer->host_is_busy && pacer->host_is_busy();
  if ((hungry && !busy) || pacer->starved == 0)
    pacer->extra_readers =
        mf_clamp(pacer->extra_readers + (hungry ? 2 : -1), 0, MOST_EXTRA_READERS);
  if (pacer->proven_writers > 0)
    judge_trial(pacer, rate);
  if (pacer->resting > 0)
    pacer->resting--;
  else if (!pacer->fixed && (pacer->tries_fewer || !(hungry || busy)))
    begin_trial(pacer, rate);
  pacer->began_ms = now_ms;
  pacer->effort = pacer->pages = pacer->starved = 0;
}

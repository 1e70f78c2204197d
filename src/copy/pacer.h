/* Finds how many writers the target rewards, by trying more and keeping them only if they help. */
#ifndef MONGOFERRY_COPY_PACER_H
#define MONGOFERRY_COPY_PACER_H

#include "mongoferry/base.h"

enum { MF_MOST_WRITERS = 64 };

/* Starts with `writers` set, and `fixed` if they are never to change. */
typedef struct {
  int64_t writers;
  bool fixed;
  bool (*host_is_busy)(void); /* asked once a window; may be NULL */
  int64_t extra_readers;      /* rises while writers wait for pages, and falls while pages wait */

  int64_t fewest;         /* what it began with */
  int64_t proven_writers; /* during a trial, the count to go back to; else 0 */
  double proven_rate;
  int64_t rest, resting; /* windows between trials, and those left */
  bool tries_fewer;

  int64_t began_ms, effort, pages, starved; /* of the current window */
} mf_pacer;

/* Notes a page that was written. `starved` says that no other was waiting for a writer. */
void mf_pacer_note(mf_pacer *pacer, int64_t now_ms, int64_t effort, bool starved);

#endif

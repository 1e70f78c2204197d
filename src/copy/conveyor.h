/* Carries pages from any number of readers to one set of writer threads, in bounded memory. So a
 * chunk that is far larger than the others still has every writer working on it. */
#ifndef MONGOFERRY_COPY_CONVEYOR_H
#define MONGOFERRY_COPY_CONVEYOR_H

#include "mongoferry/copy.h"
#include "pacer.h"

#define MF_LARGEST_PAGE (16 * MF_MB)

typedef struct mf_conveyor mf_conveyor;

/* The pages of one chunk. Starts with only `sink` set, whose connection is not used. */
typedef struct {
  mf_sink sink;
  int64_t pending, writing;
  bool failed;
  mf_error err;
} mf_lane;

/* In a simulation there is no target. */
mf_conveyor *mf_conveyor_new(const mf_uri *target, int64_t memory, const mf_pacer *pacer);
/* No lane may have pages pending. */
void mf_conveyor_free(mf_conveyor *conveyor);
void mf_conveyor_fix_writers(mf_conveyor *conveyor, int64_t writers);
int64_t mf_conveyor_writers(mf_conveyor *conveyor, int64_t *writing, int64_t *queued);
/* How many readers it takes to keep the writers busy. */
int64_t mf_conveyor_readers(mf_conveyor *conveyor);

/* The rest are for readers' threads, and block. */

void mf_conveyor_reserve(mf_conveyor *conveyor, int64_t bytes);
/* A negative amount takes more, without waiting. */
void mf_conveyor_refund(mf_conveyor *conveyor, int64_t bytes);
/* Takes over the page, and its length of the reservation. False once the lane has failed. */
bool mf_conveyor_send(mf_conveyor *conveyor, mf_lane *lane, const mf_page *page);
/* Waits until the lane's pages are written. False, with lane->err, if one was not. */
bool mf_conveyor_drain(mf_conveyor *conveyor, mf_lane *lane);

#endif

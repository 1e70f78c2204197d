/* The check that ends a job: counts, options, indexes, and whether the source stood still. */
#ifndef MONGOFERRY_VERIFY_H
#define MONGOFERRY_VERIFY_H

#include "mongoferry/plan.h"

/* Sets each collection's `difference`, and lists all that was found in `findings`. False only if
 * the check could not be made. */
bool mf_final_check(mf_job *job, const mf_selection *selection, const mf_options *options,
                    const mf_ends *ends, mf_roll *findings, mf_error *err);

#endif

/* What the files of cli/ share. */
#ifndef MONGOFERRY_CLI_INTERNAL_H
#define MONGOFERRY_CLI_INTERNAL_H

#include "mongoferry/job.h"

typedef struct {
  const char *name; /* one word or two */
  const char *usage;
  const char *summary;
  unsigned options; /* MF_FOR_* */
  size_t fewest_operands, most_operands;
  mf_exit (*run)(mf_options *options, const mf_strings *operands);
} mf_command_spec;

extern const mf_command_spec mf_commands[];
extern const size_t mf_command_count;

/* help.c */
void mf_print_overview(FILE *out);
void mf_print_command_help(const mf_command_spec *command);
/* docs/reference.md */
void mf_print_reference(void);

/* bars.c */
void mf_draw_progress(const mf_job *job, const mf_progress *progress);

/* report.c */
void mf_print_job(const mf_job *job, const mf_options *options, size_t most_rows);
void mf_print_job_list(const mf_job *jobs, size_t count, const mf_options *options);

/* grid.c: text in aligned columns. Starts with only `columns` and `right_aligned` set. */
typedef struct {
  size_t columns;
  unsigned right_aligned; /* a bit for each column */
  mf_strings cells;
} mf_grid;
void mf_grid_add(mf_grid *grid, const char *format, ...) MF_PRINTF(2, 3);
/* Prints and frees it. */
void mf_grid_print(mf_grid *grid);
/* Adds printable text in exactly `width` columns, cut or padded on the right. */
void mf_add_fitted(mf_text *out, const char *text, size_t width);

#endif

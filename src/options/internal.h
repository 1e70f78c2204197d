/* What the files of options/ share. */
#ifndef MONGOFERRY_OPTIONS_INTERNAL_H
#define MONGOFERRY_OPTIONS_INTERNAL_H

#include "mongoferry/options.h"

/* config.c */
json_t *mf_read_json_object(const char *path, mf_error *err);
/* Checks a value from the file at `path`, to which the paths in it are relative. */
bool mf_options_set_json(mf_options *options, mf_option_id id, json_t *value, const char *path,
                         mf_error *err);
/* Moves over the values that `options` lack. */
void mf_options_fill(mf_options *options, mf_options *from, bool are_settings);
bool mf_options_read_config(mf_options *options, unsigned command, mf_error *err);

#endif

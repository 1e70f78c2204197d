/* Options as a job keeps them, and as one process hands them to another. */
#include "mongoferry/options.h"

static bool is_saved(int id) {
  return !(mf_option_table[id].traits & (MF_SECRET | MF_UNSAVED));
}

/* The key that says that a saved value came from the settings, so no command need repeat it. */
static mf_label default_mark(const mf_option *option) {
  mf_label key;
  bson_snprintf(key.text, sizeof key.text, "%s by default", option->name);
  return key;
}

/* A setting is looked up again at each resume, unless the job depends on its staying the same. */
char *mf_options_save(const mf_options *options) {
  json_t *object = json_object();
  for (int id = 0; id < MF_OPTION_COUNT; id++) {
    const mf_option *option = &mf_option_table[id];
    bool by_default = options->from_settings[id];
    if (!is_saved(id) || !options->values[id] || (by_default && !(option->traits & MF_FIXED)))
      continue;
    json_object_set_new(object, option->name, json_string(options->values[id]));
    if (by_default)
      json_object_set_new(object, default_mark(option).text, json_true());
  }
  char *saved = mf_json_dump(object);
  json_decref(object);
  return saved;
}

static const char *effective(const mf_option *option, const char *value) {
  return value ? value : option->type == MF_SWITCH ? "false" : option->fallback;
}

static bool refuse_change(const mf_option *option, const char *saved, mf_error *err) {
  if (!saved)
    return mf_fail(err, "it was started without --%s", option->name);
  if (option->type == MF_LIST)
    return mf_fail(err, "it was started with another --%s", option->name);
  return mf_fail(err, "it was started with --%s%s%s", option->name,
                 mf_equal(saved, "true") ? "" : "=", mf_equal(saved, "true") ? "" : saved);
}

bool mf_options_restore(mf_options *options, const char *saved, bool restated, mf_error *err) {
  json_t *object = json_loads(saved, 0, NULL);
  bool ok = json_is_object(object) || mf_fail(err, "its saved options are damaged");
  for (int id = 0; ok && id < MF_OPTION_COUNT; id++) {
    const mf_option *option = &mf_option_table[id];
    const char *before = mf_json_text(object, option->name), *now = options->values[id];
    bool fixed = option->traits & MF_FIXED, by_default = options->from_settings[id];
    bool was_default = json_is_true(json_object_get(object, default_mark(option).text));
    if (fixed && !by_default && (now || (restated && !was_default)) &&
        !mf_equal(effective(option, before), effective(option, now))) {
      ok = refuse_change(option, option->type == MF_CHOICE ? effective(option, before) : before,
                         err);
    } else if (is_saved(id) && !(restated && (option->traits & MF_RESTATED)) &&
               (!now || (by_default && (before || fixed)))) {
      mf_replace(&options->values[id], before);
      options->from_settings[id] = was_default;
    }
  }
  json_decref(object);
  return ok;
}

json_t *mf_options_pack(const mf_options *options) {
  json_t *packed = json_object();
  for (int id = 0; id < MF_OPTION_COUNT; id++) {
    if (!options->values[id])
      continue;
    json_t *entry = json_pack("{sb}", "from_settings", options->from_settings[id]);
    mf_json_put_text(entry, "value", options->values[id]);
    mf_json_put_text(entry, "file", options->files[id]);
    json_object_set_new(packed, mf_option_table[id].name, entry);
  }
  return packed;
}

void mf_options_unpack(mf_options *options, const json_t *packed) {
  for (int id = 0; id < MF_OPTION_COUNT; id++) {
    const json_t *entry = json_object_get(packed, mf_option_table[id].name);
    mf_replace(&options->values[id], mf_json_text(entry, "value"));
    mf_replace(&options->files[id], mf_json_text(entry, "file"));
    options->from_settings[id] = json_is_true(json_object_get(entry, "from_settings"));
  }
}

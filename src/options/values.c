#include "mongoferry/options.h"

#include <jansson.h>

static const int64_t list_file_limit = 16 * MF_MB;

static char *switch_value(const char *value, mf_error *err) {
  static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
  for (size_t i = 0; i < MF_LENGTH(words); i++)
    if (bson_strcasecmp(value, words[i]) == 0)
      return bson_strdup(words[i % 2]);
  mf_fail(err, "takes true or false, not '%s'", value);
  return NULL;
}

static char *number_value(const mf_option *option, const char *value, mf_error *err) {
  int64_t number;
  if (mf_parse_integer(value, &number) && number >= option->minimum && number <= option->maximum)
    return bson_strdup_printf("%" PRId64, number);
  mf_fail(err, "takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option->minimum,
          option->maximum, value);
  return NULL;
}

static char *choice_value(const mf_option *option, const char *value, mf_error *err) {
  for (const char *rest = option->choices; *rest; rest += strspn(rest, ", ")) {
    char *choice = bson_strndup(rest, strcspn(rest, ","));
    if (bson_strcasecmp(choice, value) == 0)
      return choice;
    rest += strlen(choice);
    bson_free(choice);
  }
  mf_fail(err, "takes one of %s; not '%s'", option->choices, value);
  return NULL;
}

static char *list_value(const char *value, mf_error *err) {
  mf_text content = {0};
  char *list = NULL;
  if (value[0] != '@')
    mf_text_add(&content, "%s", value);
  else if (!mf_file_read(value + 1, list_file_limit, &content, err))
    goto done;
  if (bson_utf8_validate(content.data, content.length, false)) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    list = bson_strdup(content.data + (mf_starts_with(content.data, byte_order_mark) ? 3 : 0));
  } else {
    mf_fail(err, "%s is not UTF-8 text", value[0] == '@' ? value + 1 : "the list");
    mf_hint(err, "save it with the encoding UTF-8 (in PowerShell: Out-File -Encoding utf8)");
  }
done:
  bson_free(content.data);
  return list;
}

static char *checked_value(const mf_option *option, const char *value, mf_error *err) {
  /* An unset shell variable must not turn into a default such as "every collection". */
  if (!*value) {
    mf_fail(err, "needs a value, and was given an empty one");
    return NULL;
  }
  switch (option->type) {
  case MF_SWITCH:
    return switch_value(value, err);
  case MF_NUMBER:
    return number_value(option, value, err);
  case MF_CHOICE:
    return choice_value(option, value, err);
  case MF_PATH:
    return mf_path_absolute(value);
  case MF_LIST:
    return list_value(value, err);
  default:
    return bson_strdup(value);
  }
}

bool mf_options_set(mf_options *options, mf_option_id id, const char *value, mf_error *err) {
  const mf_option *option = &mf_option_table[id];
  char *trimmed = mf_trimmed(value, strlen(value));
  char *checked = checked_value(option, trimmed, err);
  if (checked) {
    bson_free(options->values[id]);
    options->values[id] = checked;
    mf_replace(&options->files[id],
               option->type == MF_LIST && trimmed[0] == '@' ? trimmed + 1 : NULL);
  }
  bson_free(trimmed);
  return checked != NULL;
}

void mf_options_clear(mf_options *options) {
  for (int id = 0; id < MF_OPTION_COUNT; id++) {
    mf_replace(&options->values[id], NULL);
    mf_replace(&options->files[id], NULL);
  }
}

const char *mf_option_text(const mf_options *options, mf_option_id id) {
  return options->values[id] ? options->values[id] : mf_option_table[id].fallback;
}

int64_t mf_option_number(const mf_options *options, mf_option_id id) {
  const char *text = mf_option_text(options, id);
  int64_t number;
  return text && mf_parse_integer(text, &number) ? number : 0;
}

bool mf_option_on(const mf_options *options, mf_option_id id) {
  return mf_equal(mf_option_text(options, id), "true");
}

char *mf_options_home(const mf_options *options, mf_error *err) {
  const char *given = mf_option_text(options, MF_OPT_HOME);
  char *home = given ? bson_strdup(given) : mf_platform_state_folder();
  if (!home) {
    mf_fail(err, "this user has no home folder to keep jobs in");
    mf_hint(err, "set MONGOFERRY_HOME to a folder that outlasts a reboot");
  }
  return home;
}

static bool is_saved(int id) {
  return !(mf_option_table[id].traits & (MF_SECRET | MF_UNSAVED));
}

char *mf_options_save(const mf_options *options) {
  json_t *object = json_object();
  for (int id = 0; id < MF_OPTION_COUNT; id++)
    if (is_saved(id) && options->values[id])
      json_object_set_new(object, mf_option_table[id].name, json_string(options->values[id]));
  char *dumped = json_dumps(object, JSON_COMPACT);
  char *saved = bson_strdup(dumped);
  free(dumped);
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
    const char *before = json_string_value(json_object_get(object, option->name));
    const char *now = options->values[id];
    if ((option->traits & MF_FIXED) && (now || restated) &&
        !mf_equal(effective(option, before), effective(option, now)))
      ok = refuse_change(option, before, err);
    else if (!now && is_saved(id))
      mf_replace(&options->values[id], before);
  }
  json_decref(object);
  return ok;
}

/* Reads settings from the environment and from parameter files. */
#include "opal/mca/base/settings.h"

#include "opal/mca/base/compatibility.h"
#include "opal/util/alloc.h"

#include <ctype.h>
#include <string.h>

static const char environment_prefix[] = "OMPI_MCA_";

/* Returns the setting, or NULL and the free key that it would have. */
static opal_setting_t *probe(const opal_settings_t *settings, const char *name, uint64_t *key)
{
    for (*key = opal_hash_text(0, name);; ++*key) {
        opal_setting_t *setting = opal_hash_get(&settings->by_name, *key);
        if (!setting || strcmp(setting->name, name) == 0) {
            return setting;
        }
    }
}

const opal_setting_t *opal_settings_find(const opal_settings_t *settings, const char *name)
{
    uint64_t key;
    return probe(settings, name, &key);
}

/* Returns the setting of that name, which is the earlier one if there is one. */
static const opal_setting_t *add(opal_settings_t *settings, const char *written, size_t length,
                                 const char *value, const opal_lines_t *lines)
{
    char *lower = opal_alloc(length + 1, 1);
    for (size_t i = 0; i < length; i++) {
        lower[i] = (char) tolower((unsigned char) written[i]);
    }
    char *name = opal_compatible_name(lower);
    free(lower);

    uint64_t key;
    opal_setting_t *setting = probe(settings, name, &key);
    if (setting) {
        free(name);
        return setting;
    }
    setting = opal_alloc(1, sizeof *setting);
    setting->name = name;
    setting->value = opal_strdup(value);
    if (lines) {
        setting->file = opal_strdup(lines->path);
        setting->line = lines->number;
    }
    opal_hash_put(&settings->by_name, key, setting);
    opal_list_append(&settings->in_order, &setting->link);
    return setting;
}

void opal_settings_read_environment(opal_settings_t *settings, char *const *environment)
{
    for (; environment && *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (equals && strncmp(*environment, environment_prefix, strlen(environment_prefix)) == 0) {
            const char *name = *environment + strlen(environment_prefix);
            add(settings, name, (size_t) (equals - name), equals + 1, NULL);
        }
    }
}

static bool is_name(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char) *end) || *end == '_') {
        end++;
    }
    return end != text && !*end;
}

static int read_line(opal_settings_t *settings, const opal_lines_t *lines, char *line)
{
    char *equals = strchr(line, '=');
    if (!equals) {
        return opal_lines_fail(lines, "expected \"name = value\", not \"%.80s\"", line);
    }
    *equals = 0;
    const char *name = opal_trim(line);
    if (!is_name(name)) {
        return opal_lines_fail(lines, "\"%.80s\" is not a parameter's name", name);
    }
    const char *value = opal_unquote(opal_trim(equals + 1));
    if (!value) {
        return opal_lines_fail(lines, "the quotes do not enclose the whole value of %s", name);
    }
    const opal_setting_t *first = add(settings, name, strlen(name), value, lines);
    if (strcmp(first->value, value) != 0) {
        return opal_lines_fail(lines, "%s is set to \"%.80s\" here, but to \"%.80s\" on line %d",
                               first->name, value, first->value, first->line);
    }
    return OPAL_SUCCESS;
}

static void free_setting(opal_setting_t *setting)
{
    free(setting->name);
    free(setting->value);
    free(setting->file);
    free(setting);
}

/* The file is read by itself first, so that a stronger source cannot hide a contradiction in it. */
int opal_settings_read_lines(opal_settings_t *settings, opal_lines_t *lines)
{
    opal_settings_t own = {0};
    int error = OPAL_SUCCESS;
    for (char *line; !error && (line = opal_lines_next(lines));) {
        error = read_line(&own, lines, line);
    }
    OPAL_LIST_EACH (setting, &own.in_order, opal_setting_t, link) {
        uint64_t key;
        if (!error && !probe(settings, setting->name, &key)) {
            opal_list_remove(&own.in_order, &setting->link);
            opal_list_append(&settings->in_order, &setting->link);
            opal_hash_put(&settings->by_name, key, setting);
        }
    }
    opal_settings_clear(&own);
    return error;
}

char *opal_setting_place(const opal_setting_t *setting)
{
    return setting->file ? opal_format("%s:%d: ", setting->file, setting->line) : opal_strdup("");
}

void opal_settings_clear(opal_settings_t *settings)
{
    OPAL_LIST_EACH (setting, &settings->in_order, opal_setting_t, link) {
        free_setting(setting);
    }
    opal_hash_clear(&settings->by_name);
    *settings = (opal_settings_t){0};
}

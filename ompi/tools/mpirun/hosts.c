/* Reads host lists and hostfiles, and recognizes this machine's names. */
#include "ompi/tools/mpirun/hosts.h"

#include "opal/util/alloc.h"
#include "opal/util/nearest.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_NAME = 255, LOCAL_KEY = 1 };

static const char blanks[] = " \t\f\v";

const char *mpirun_host_name(void)
{
    static char name[HOST_NAME_MAX + 1];
    if (!*name) {
        gethostname(name, sizeof name - 1);
    }
    return name;
}

static bool is_own_address(const char *name)
{
    static struct ifaddrs *interfaces;
    struct in6_addr address;
    int family = strchr(name, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, name, &address) != 1 || (!interfaces && getifaddrs(&interfaces) != 0)) {
        return false;
    }
    for (const struct ifaddrs *next = interfaces; next; next = next->ifa_next) {
        const struct sockaddr_in *four = (const void *) next->ifa_addr;
        const struct sockaddr_in6 *six = (const void *) next->ifa_addr;
        if (next->ifa_addr && next->ifa_addr->sa_family == family &&
            (family == AF_INET ? memcmp(&four->sin_addr, &address, sizeof four->sin_addr)
                               : memcmp(&six->sin6_addr, &address, sizeof address)) == 0) {
            return true;
        }
    }
    return false;
}

/* With or without the domain. The name service is not asked, since it can take seconds. */
static bool is_own_name(const char *name)
{
    const char *own = mpirun_host_name();
    size_t length = opal_min_size(strlen(name), strlen(own));
    return strncasecmp(name, own, length) == 0 && strchr(".", name[length]) &&
           strchr(".", own[length]);
}

static uint64_t key_of(const char *name)
{
    uint64_t key = 0;
    for (; *name; name++) {
        key = opal_hash_mix(key, (uint64_t) tolower((unsigned char) *name));
    }
    return key;
}

mpirun_host_t *mpirun_hosts_get(mpirun_hosts_t *hosts, const char *name)
{
    if (strcasecmp(name, "localhost") == 0 || is_own_address(name)) {
        name = mpirun_host_name();
    }
    uint64_t key = is_own_name(name) ? LOCAL_KEY : key_of(name);
    mpirun_host_t *host = opal_hash_get(&hosts->by_key, key);
    if (!host) {
        host = opal_alloc(1, sizeof *host);
        *host =
            (mpirun_host_t){.name = opal_strdup(name), .key = key, .is_local = key == LOCAL_KEY};
        hosts->items = opal_grow(hosts->items, hosts->count, &hosts->capacity, sizeof(void *));
        host->position = (int) hosts->count;
        hosts->items[hosts->count++] = host;
        opal_hash_put(&hosts->by_key, key, host);
    }
    return host;
}

/* One mention of a host. The counts are zero where they were not given. */
struct entry {
    const char *name;
    int slots, most_slots;
    bool slots_counted;
};

static bool is_valid_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char) name[length]) ||
           (name[length] && strchr(".-_@", name[length]))) {
        length++;
    }
    struct in6_addr address;
    return (length > 0 && length <= LONGEST_NAME && !name[length] && *name != '-') ||
           inet_pton(AF_INET6, name, &address) == 1;
}

/* NAME, NAME:SLOTS, an IPv6 address, or [ADDRESS]:SLOTS. Changes `word`. */
static int parse_name(char *word, struct entry *entry)
{
    char *colon = strrchr(word, ':'), *bracket = strchr(word, ']');
    if (*word == '[' && bracket && (!bracket[1] || bracket + 1 == colon)) {
        colon = bracket[1] ? colon : NULL;
        *bracket = '\0';
        word++;
    } else if (colon != strchr(word, ':')) {
        colon = NULL;
    }
    if (colon) {
        *colon = '\0';
    }
    entry->name = opal_unquote(word);
    if (!entry->name || !is_valid_name(entry->name)) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "\"%.80s\" is not a host name",
                         entry->name ? entry->name : word);
    }
    return colon ? mpirun_count("a host's slot count", colon + 1, MPIRUN_MOST_RANKS_PER_NODE,
                                &entry->slots)
                 : OPAL_SUCCESS;
}

static int add_entry(mpirun_hosts_t *hosts, const struct entry *entry)
{
    mpirun_host_t *host = mpirun_hosts_get(hosts, entry->name);
    if (host->slots && host->slots_counted != entry->slots_counted) {
        return opal_fail(OPAL_ERR_BAD_VALUE,
                         "%s is listed both with and without a slot count, so its total is unclear",
                         entry->name);
    }
    if (entry->most_slots && host->most_slots && entry->most_slots != host->most_slots) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "%s has two values of max_slots", entry->name);
    }
    host->slots_counted = entry->slots_counted;
    host->slots += entry->slots ? entry->slots : entry->most_slots ? entry->most_slots : 1;
    host->most_slots = entry->most_slots ? entry->most_slots : host->most_slots;
    int most = host->most_slots ? host->most_slots : MPIRUN_MOST_RANKS_PER_NODE;
    if (host->slots > most) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "%s has %d slots, over its limit of %d", entry->name,
                         host->slots, most);
    }
    if (hosts->count > MPIRUN_MOST_RANKS) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "there are more hosts than the limit of %d",
                         MPIRUN_MOST_RANKS);
    }
    return OPAL_SUCCESS;
}

int mpirun_hosts_parse_list(mpirun_hosts_t *hosts, const char *list)
{
    char *copy = opal_strdup(list), *rest = copy;
    int error = OPAL_SUCCESS;
    while (!error && rest) {
        struct entry entry = {0};
        error = parse_name(opal_trim(strsep(&rest, ",")), &entry);
        if (!error) {
            error = add_entry(hosts, &entry);
        }
    }
    free(copy);
    return error;
}

/* Cuts the next word off `*rest`, which starts with no blank, and notes whether "=" follows it. */
static char *take_word(char **rest, bool *has_value)
{
    char *word = *rest, *end = word + strcspn(word, " \t\f\v=");
    char *next = end + strspn(end, blanks);
    *has_value = *next == '=';
    *rest = *has_value ? next + 1 + strspn(next + 1, blanks) : next;
    *end = '\0';
    return word;
}

static int parse_setting(char **rest, struct entry *entry)
{
    bool has_value, has_another;
    const char *keyword = take_word(rest, &has_value);
    bool is_slots = strcasecmp(keyword, "slots") == 0 || strcasecmp(keyword, "cpu") == 0;
    if (!is_slots && strcasecmp(keyword, "max_slots") != 0 &&
        strcasecmp(keyword, "max-slots") != 0) {
        opal_nearest_t nearest = {.wanted = keyword};
        opal_nearest_offer(&nearest, "slots");
        opal_nearest_offer(&nearest, "max_slots");
        return opal_fail(OPAL_ERR_BAD_VALUE,
                         "\"%.80s\" is unknown.%s\nA line holds one host, then slots=COUNT or "
                         "max_slots=COUNT",
                         keyword, opal_nearest_hint(&nearest));
    }
    int *count = is_slots ? &entry->slots : &entry->most_slots;
    if (*count) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "%s is given twice for %s", keyword, entry->name);
    }
    const char *value = has_value ? opal_unquote(take_word(rest, &has_another)) : NULL;
    if (!value || has_another) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "write %s=COUNT", keyword);
    }
    return mpirun_count(keyword, value, MPIRUN_MOST_RANKS_PER_NODE, count);
}

static int parse_line(mpirun_hosts_t *hosts, char *line)
{
    bool has_value;
    char *word = take_word(&line, &has_value);
    if (has_value) {
        return opal_fail(OPAL_ERR_BAD_VALUE, "the line must start with a host name");
    }
    /* Quotes may enclose the name alone, or the name and its count. */
    size_t length = strlen(word);
    if (length > 2 && strchr("\"'", *word) && strchr(word + 1, *word) == word + length - 1) {
        word = opal_unquote(word);
    }
    struct entry entry = {0};
    int error = parse_name(word, &entry);
    while (!error && *line) {
        error = parse_setting(&line, &entry);
    }
    entry.slots_counted = entry.slots > 0;
    return error ? error : add_entry(hosts, &entry);
}

int mpirun_hosts_parse_file(mpirun_hosts_t *hosts, opal_lines_t *lines)
{
    for (char *line; (line = opal_lines_next(lines));) {
        int error = parse_line(hosts, line);
        if (error) {
            return opal_lines_fail(lines, "%s", opal_error_text(error));
        }
    }
    return hosts->count ? OPAL_SUCCESS
                        : opal_fail(OPAL_ERR_BAD_VALUE, "%s names no host", lines->path);
}

static int read_hostfile(mpirun_hosts_t *hosts, const char *path)
{
    opal_lines_t lines;
    int error = opal_lines_open(&lines, path);
    if (!error) {
        error = mpirun_hosts_parse_file(hosts, &lines);
    }
    opal_lines_close(&lines);
    return error;
}

/* Given both, the list chooses among the file's hosts, whose slots apply unless it has its own. */
static int choose_from_hostfile(mpirun_hosts_t *hosts, const char *path)
{
    mpirun_hosts_t filed = {0};
    int error = read_hostfile(&filed, path);
    for (size_t i = 0; !error && i < hosts->count; i++) {
        mpirun_host_t *host = hosts->items[i];
        const mpirun_host_t *entry = opal_hash_get(&filed.by_key, host->key);
        if (entry) {
            host->slots = host->slots > 1 ? host->slots : entry->slots;
            host->most_slots = entry->most_slots;
        } else {
            error = opal_fail(OPAL_ERR_BAD_VALUE, "--host names %s, which is not in %s", host->name,
                              path);
        }
    }
    mpirun_hosts_free(&filed);
    return error;
}

int mpirun_hosts_of(mpirun_hosts_t *hosts, const mpirun_app_t *app)
{
    *hosts = (mpirun_hosts_t){0};
    if (app->host_list) {
        int error = mpirun_hosts_parse_list(hosts, app->host_list);
        return error || !app->hostfile ? error : choose_from_hostfile(hosts, app->hostfile);
    }
    if (app->hostfile) {
        return read_hostfile(hosts, app->hostfile);
    }
    return mpirun_is_in_slurm() ? mpirun_slurm_hosts(hosts) : OPAL_SUCCESS;
}

void mpirun_hosts_free(mpirun_hosts_t *hosts)
{
    for (size_t i = 0; i < hosts->count; i++) {
        free(hosts->items[i]->name);
        free(hosts->items[i]);
    }
    free(hosts->items);
    opal_hash_clear(&hosts->by_key);
    *hosts = (mpirun_hosts_t){0};
}

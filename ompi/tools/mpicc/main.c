/* mpicc, mpicxx and mpic++: run the compiler with the flags that an MPI program needs. */
#include "opal/util/alloc.h"
#include "opal/util/log.h"
#include "opal/util/nearest.h"
#include "opal/util/prefix.h"
#include "opal/util/words.h"
#include "opal_config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The parts of a command line, in their order. */
enum {
    COMPILER = 1 << 0,
    INCLUDE_FOLDER = 1 << 1,
    COMPILE_FLAGS = 1 << 2,
    ARGUMENTS = 1 << 3,
    LIBRARY_FOLDER = 1 << 4,
    LIBRARY_NAME = 1 << 5,
    LINK_FLAGS = 1 << 6,
    VERSION = 1 << 7,
    COMMAND = COMPILER | COMPILE_FLAGS | ARGUMENTS | LINK_FLAGS,
};

/* Flags that print instead of running. Each may have one dash or two. */
static const struct query {
    const char *name;
    int parts;
} queries[] = {
    {"show", COMMAND},
    {"showme", COMMAND},
    {"showme:command", COMPILER},
    {"showme:compile", COMPILE_FLAGS},
    {"showme:link", LINK_FLAGS},
    {"showme:incdirs", INCLUDE_FOLDER},
    {"showme:libdirs", LIBRARY_FOLDER},
    {"showme:libs", LIBRARY_NAME},
    {"showme:version", VERSION},
    {"compile-info", COMMAND & ~LINK_FLAGS},
    {"compile_info", COMMAND & ~LINK_FLAGS},
    {"link-info", COMMAND},
    {"link_info", COMMAND},
};

static opal_words_t line;

static const char *without_dashes(const char *flag)
{
    return flag + (flag[0] == '-' && flag[1] == '-' ? 2 : 1);
}

/* The query that `argument` is, or NULL if it is for the compiler. */
static const struct query *query_of(const char *argument)
{
    if (argument[0] != '-') {
        return NULL;
    }
    opal_nearest_t nearest = {.wanted = without_dashes(argument)};
    for (size_t i = 0; i < OPAL_COUNT_OF(queries); i++) {
        if (strcmp(nearest.wanted, queries[i].name) == 0) {
            return &queries[i];
        }
        opal_nearest_offer(&nearest, queries[i].name);
    }
    if (strncmp(nearest.wanted, "showme", strlen("showme")) == 0) {
        opal_fatal("unknown flag \"%s\".%s", argument, opal_nearest_hint(&nearest));
    }
    return NULL;
}

static bool stops_before_linking(const char *argument)
{
    static const char *const flags[] = {"-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"};
    for (size_t i = 0; i < OPAL_COUNT_OF(flags); i++) {
        if (strcmp(argument, flags[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* The variable may hold a launcher or flags as well, as in OMPI_CC="ccache gcc -m64". */
static void add_compiler(bool is_cxx)
{
    const char *chosen = getenv(is_cxx ? "OMPI_CXX" : "OMPI_CC");
    if (!chosen || !chosen[strspn(chosen, " ")]) {
        chosen = is_cxx ? OPAL_CXX : OPAL_CC;
    }
    if (strchr(chosen, '/') && access(chosen, X_OK) == 0) {
        opal_words_add(&line, "%s", chosen);
        return;
    }
    char *words = opal_strdup(chosen), *rest = words;
    for (const char *word; (word = strsep(&rest, " "));) {
        if (*word) {
            opal_words_add(&line, "%s", word);
        }
    }
    free(words);
}

static void build_line(int parts, const char *tool, char **arguments)
{
    const char *prefix = opal_install_prefix();
    if (parts & COMPILER) {
        add_compiler(strstr(tool, "cxx") || strstr(tool, "++"));
    }
    if (parts & (INCLUDE_FOLDER | COMPILE_FLAGS)) {
        opal_words_add(&line, "%s%s/include", parts & COMPILE_FLAGS ? "-I" : "", prefix);
    }
    for (; (parts & ARGUMENTS) && *arguments; arguments++) {
        if (!query_of(*arguments)) {
            opal_words_add(&line, "%s", *arguments);
        }
    }
    if (parts & LIBRARY_FOLDER) {
        opal_words_add(&line, "%s/lib", prefix);
    }
    if (parts & LIBRARY_NAME) {
        opal_words_add(&line, "mpi_abi");
    }
    if (parts & LINK_FLAGS) {
        /* A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH swap the library. */
        opal_words_add(&line, "-L%s/lib", prefix);
        opal_words_add(&line, "-Wl,-rpath,%s/lib", prefix);
        opal_words_add(&line, "-Wl,--enable-new-dtags");
        opal_words_add(&line, "-lmpi_abi");
    }
}

/* Quotes for a shell. The quotes start after a flag's name, which is where CMake expects them. */
static void print_word(const char *word)
{
    static const char *const flag_names[] = {"-I", "-L", "-Wl,"};
    if (*word && !strpbrk(word, " \t\n\"'`$\\&|;<>()*?[#~")) {
        fputs(word, stdout);
        return;
    }
    for (size_t i = 0; i < OPAL_COUNT_OF(flag_names); i++) {
        if (strncmp(word, flag_names[i], strlen(flag_names[i])) == 0) {
            word += printf("%s", flag_names[i]);
            break;
        }
    }
    putchar('"');
    for (; *word; word++) {
        printf("%s%c", strchr("\"`$\\", *word) ? "\\" : "", *word);
    }
    putchar('"');
}

static int print_line(void)
{
    for (size_t i = 0; i < line.count; i++) {
        print_word(line.items[i]);
        putchar(i + 1 < line.count ? ' ' : '\n');
    }
    return fflush(stdout) != 0;
}

int main(int argc, char **argv)
{
    const char *tool = basename(argv[0]);
    opal_log_set_origin(&(opal_log_origin_t){.prefix = tool});

    const struct query *query = NULL;
    bool links = true, has_input = false;
    for (int i = 1; i < argc; i++) {
        query = query ? query : query_of(argv[i]);
        links = links && !stops_before_linking(argv[i]);
        has_input = has_input || argv[i][0] != '-' || !argv[i][1] || argv[i][1] == 'l';
    }
    if (query && query->parts == VERSION) {
        printf("%s: Opaline MPI " OPALINE_VERSION "\n", tool);
        return 0;
    }

    /* With our library as its only input, `mpicc -v` would try to link. */
    int parts = query ? query->parts : has_input ? COMMAND : COMMAND & ~LINK_FLAGS;
    build_line(links || parts == LINK_FLAGS ? parts : parts & ~LINK_FLAGS, tool, argv + 1);
    if (query) {
        return print_line();
    }
    execvp(line.items[0], line.items);
    opal_log("cannot run the compiler \"%s\": %s.\nSet OMPI_CC or OMPI_CXX to one that exists.",
             line.items[0], strerror(errno));
    return 127;
}

/* Keeps what ompi_info --check finds out, and shows it. */
#include "ompi/tools/ompi_info/findings.h"

#include "opal/util/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define LINE_MARK "finding\t"

struct finding {
    verdict_t verdict;
    char topic[32], text[1000], fix[400];
};

static const struct {
    const char *name, *summary;
    int exit_code;
} verdicts[] = {
    [VERDICT_OK] = {"ok", "GPU buffers work here, at full speed.", 0},
    [VERDICT_NOTE] = {"note", "GPU buffers work here, at full speed.", 0},
    [VERDICT_SLOW] = {"slow", "GPU buffers work here, but not at full speed.", 2},
    [VERDICT_BROKEN] = {"broken", "GPU buffers, or the program, will not work here.", 3},
};

static struct finding *findings;
static size_t count, capacity;

/* Names of files and devices can hold anything. */
static void make_printable(char *text)
{
    for (; *text; text++) {
        if ((unsigned char) *text < ' ') {
            *text = ' ';
        }
    }
}

void finding_add(verdict_t verdict, const char *topic, const char *fix, const char *format, ...)
{
    findings = opal_grow(findings, count, &capacity, sizeof *findings);
    struct finding *finding = &findings[count++];
    finding->verdict = verdict;
    snprintf(finding->topic, sizeof finding->topic, "%s", topic);
    snprintf(finding->fix, sizeof finding->fix, "%s", fix ? fix : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
    make_printable(finding->text);
}

/* The length of the UTF-8 character at `text`, or zero if there is none. */
static size_t character_length(const unsigned char *text)
{
    static const unsigned lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80) {
        return 1;
    }
    size_t length = (size_t) __builtin_clz(~((unsigned) text[0] << 24));
    if (length < 2 || length > 4) {
        return 0;
    }
    unsigned code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= lowest[length] && code <= 0x10ffff && (code & ~0x7ffU) != 0xd800 ? length : 0;
}

static void print_string(const char *text)
{
    putchar('"');
    while (*text) {
        size_t length = character_length((const unsigned char *) text);
        if (*text == '"' || *text == '\\') {
            putchar('\\');
        }
        printf("%.*s", length ? (int) length : 1, length ? text : "?");
        text += length ? length : 1;
    }
    putchar('"');
}

static void print_json(verdict_t worst)
{
    printf("{\n  \"verdict\": \"%s\",\n  \"findings\": [\n",
           verdicts[worst == VERDICT_NOTE ? VERDICT_OK : worst].name);
    for (size_t i = 0; i < count; i++) {
        printf("    {\"topic\": \"%s\", \"verdict\": \"%s\", \"text\": ", findings[i].topic,
               verdicts[findings[i].verdict].name);
        print_string(findings[i].text);
        if (findings[i].fix[0]) {
            printf(", \"fix\": ");
            print_string(findings[i].fix);
        }
        puts(i + 1 < count ? "}," : "}");
    }
    puts("  ]\n}");
}

static void print_table(verdict_t worst)
{
    for (size_t i = 0; i < count; i++) {
        printf("%-7s%-14s%s\n", verdicts[findings[i].verdict].name, findings[i].topic,
               findings[i].text);
        if (findings[i].fix[0]) {
            printf("%21sFix: %s\n", "", findings[i].fix);
        }
    }
    printf("\n%s\n", verdicts[worst].summary);
}

int findings_print(bool as_json)
{
    verdict_t worst = VERDICT_OK;
    for (size_t i = 0; i < count; i++) {
        worst = findings[i].verdict > worst ? findings[i].verdict : worst;
    }
    (as_json ? print_json : print_table)(worst);
    return verdicts[worst].exit_code;
}

void findings_pass_on(void)
{
    for (size_t i = 0; i < count; i++) {
        printf(LINE_MARK "%s\t%s\t%s\t%s\n", verdicts[findings[i].verdict].name, findings[i].topic,
               findings[i].fix, findings[i].text);
    }
    fflush(stdout);
    count = 0;
}

bool finding_take(const char *line)
{
    if (strncmp(line, LINE_MARK, strlen(LINE_MARK)) != 0) {
        return false;
    }
    char *fields = opal_strdup(line + strlen(LINE_MARK));
    char *rest = fields;
    const char *name = strsep(&rest, "\t");
    const char *topic = strsep(&rest, "\t");
    const char *fix = strsep(&rest, "\t");
    for (verdict_t verdict = VERDICT_OK; rest && verdict <= VERDICT_BROKEN; verdict++) {
        if (strcmp(name, verdicts[verdict].name) == 0) {
            finding_add(verdict, topic, fix, "%s", rest);
        }
    }
    free(fields);
    return true;
}

/* Says beforehand whether the GPU code of a program and its libraries can run here. */
#include "ompi/tools/ompi_info/check.h"

#include "ompi/tools/ompi_info/command.h"
#include "ompi/tools/ompi_info/findings.h"
#include "opal/util/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define TOPIC "program"

/* Returns what is wrong, or NULL. */
static const char *survey_file(const char *path, fatbin_target_t target, fatbin_survey_t *survey)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return strerror(errno);
    }
    struct stat status;
    size_t size = fstat(descriptor, &status) == 0 ? (size_t) status.st_size : 0;
    void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    bool is_elf = file != MAP_FAILED && fatbin_survey(file, size, target, survey);
    if (file != MAP_FAILED) {
        munmap(file, size);
    }
    return is_elf ? NULL : "it is not a 64-bit ELF program or library";
}

static void list_cubins(const fatbin_survey_t *survey, char *text, size_t size)
{
    int used = snprintf(text, size, survey->cubins[0] ? "cubins for" : "no cubins");
    for (int i = 0; i < FATBIN_MOST_ARCHITECTURES && survey->cubins[i]; i++) {
        used += snprintf(text + used, size - (size_t) used, " sm_%d", survey->cubins[i]);
    }
}

/* NVIDIA's libraries have units for particular GPUs, so one that does not fit need not be a fault.
 */
static void judge(const char *path, const fatbin_survey_t *survey, fatbin_target_t target)
{
    char cubins[16 + FATBIN_MOST_ARCHITECTURES * sizeof " sm_9999"];
    char rebuild[100];
    list_cubins(survey, cubins, sizeof cubins);
    snprintf(rebuild, sizeof rebuild, "Rebuild it with nvcc -arch=sm_%d%s.", target.architecture,
             survey->with_too_new_ptx ? ", or update the driver" : "");
    size_t fitting = survey->with_cubin + survey->with_ptx;
    if (target.architecture == 0) {
        finding_add(VERDICT_NOTE, TOPIC, NULL, "%s has GPU code, with %s", path, cubins);
    } else if (survey->with_too_new_ptx) {
        finding_add(VERDICT_BROKEN, TOPIC, rebuild,
                    "%s has code with no cubin for sm_%d, whose PTX needs a driver for CUDA %d.%d; "
                    "its kernels will fail with cudaErrorUnsupportedPtxVersion",
                    path, target.architecture, survey->version_needed / 1000,
                    survey->version_needed % 1000 / 10);
    } else if (fitting == 0) {
        finding_add(VERDICT_BROKEN, TOPIC, rebuild,
                    "%s has %s, and nothing that sm_%d can run; its kernels will fail with "
                    "cudaErrorNoKernelImageForDevice",
                    path, cubins, target.architecture);
    } else if (fitting < survey->units) {
        finding_add(VERDICT_NOTE, TOPIC, NULL, "%s has code for sm_%d in %zu of its %zu parts",
                    path, target.architecture, fitting, survey->units);
    } else if (survey->with_ptx) {
        finding_add(VERDICT_NOTE, TOPIC, rebuild,
                    "%s runs on sm_%d from PTX, which the driver must compile first", path,
                    target.architecture);
    } else {
        finding_add(VERDICT_OK, TOPIC, NULL, "%s has cubins for sm_%d", path, target.architecture);
    }
}

/* Returns whether the file has GPU code, or -1 if it cannot be read. */
static int check_file(const char *path, fatbin_target_t target)
{
    fatbin_survey_t survey;
    const char *problem = survey_file(path, target, &survey);
    if (problem) {
        finding_add(VERDICT_BROKEN, TOPIC, "Give the path of a compiled program or library.",
                    "%s cannot be read: %s", path, problem);
        return -1;
    }
    if (survey.damaged) {
        finding_add(VERDICT_NOTE, TOPIC, NULL, "%s is damaged, or in a form that is not known here",
                    path);
    }
    if (survey.units) {
        judge(path, &survey, target);
    }
    return survey.units > 0;
}

/* A line of ldd is "NAME => PATH (ADDRESS)", "PATH (ADDRESS)" or "NAME => not found". */
static bool check_library(char *line, fatbin_target_t target)
{
    char *arrow = strstr(line, " => ");
    char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t ");
    if (arrow && strcmp(path, "not found") == 0) {
        *arrow = '\0';
        finding_add(VERDICT_BROKEN, TOPIC, "Add its folder to LD_LIBRARY_PATH.",
                    "the library %s is not found", line + strspn(line, "\t "));
        return false;
    }
    char *address = strrchr(path, '(');
    if (!address || address == path || strncmp(address, "(0x", 3) != 0 || !strchr(path, '/')) {
        return false;
    }
    address[-1] = '\0';
    return check_file(path, target) > 0;
}

void check_program(const char *program, fatbin_target_t target)
{
    int has_code = check_file(program, target);
    if (has_code < 0) {
        return;
    }
    char *path = opal_format("%s%s", program[0] == '/' ? "" : "./", program);
    bool is_dynamic;
    char *libraries =
        command_output((const char *[]){"env", "LC_ALL=C", "ldd", path, NULL}, &is_dynamic);
    for (char *rest = libraries, *line; is_dynamic && (line = strsep(&rest, "\n"));) {
        has_code |= check_library(line, target);
    }
    if (!has_code) {
        finding_add(VERDICT_NOTE, TOPIC, NULL,
                    "%s and its libraries have no GPU code; name any that it opens later itself",
                    program);
    }
    free(libraries);
    free(path);
}

/* The reader of GPU code judges each kind of image rightly, and survives any damage to a file.
 * The argument is how many damaged files to try.
 *
 * run: unit -- 100000
 */
#include "ompi/tools/ompi_info/fatbin.h"
#include "test/support/check.h"

#include <elf.h>
#include <sys/mman.h>

enum { PTX = 1, CUBIN = 2, ONE_ARCHITECTURE = 1 << 20, ONE_FAMILY = 1 << 21 };

/* The layout is that of files from nvcc 13.0. */
struct image {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t body_size, sizes;
    uint16_t minor, major;
    uint32_t architecture;
    uint64_t name, flags, rest[2], body;
};

struct file {
    Elf64_Ehdr header;
    Elf64_Shdr sections[2];
    char names[16];
    struct unit {
        uint32_t magic;
        uint16_t version, header_size;
        uint64_t body_size;
        struct image images[2];
    } units[2];
};

static struct image image(uint16_t kind, uint32_t architecture, int ptx_version, uint64_t flags)
{
    return (struct image){.kind = kind,
                          .header_size = offsetof(struct image, body),
                          .body_size = sizeof(uint64_t),
                          .major = (uint16_t) (ptx_version / 10),
                          .minor = (uint16_t) (ptx_version % 10),
                          .architecture = architecture,
                          .flags = flags};
}

static struct file file_with(struct image first, struct image second)
{
    struct unit unit = {0xba55ed50, 1, 16, sizeof unit.images, {first, second}};
    return (struct file){.header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
                                    .e_shoff = offsetof(struct file, sections),
                                    .e_shnum = 2},
                         .sections = {{.sh_offset = offsetof(struct file, names), .sh_size = 16},
                                      {.sh_name = 1,
                                       .sh_offset = offsetof(struct file, units),
                                       .sh_size = 2 * sizeof unit}},
                         .names = "\0.nv_fatbin",
                         .units = {unit, unit}};
}

static void images_are_judged(void)
{
    const struct {
        struct image image;
        fatbin_target_t target;
        size_t with_cubin, with_ptx;
        int version_needed;
    } cases[] = {
        {image(CUBIN, 80, 0, 0), {86, 12000}, 2, 0, 0},
        {image(CUBIN, 86, 0, 0), {80, 12000}, 0, 0, 0},
        {image(CUBIN, 80, 0, 0), {90, 12000}, 0, 0, 0},
        {image(CUBIN, 100, 0, ONE_ARCHITECTURE), {103, 13000}, 0, 0, 0},
        {image(CUBIN, 100, 0, ONE_FAMILY), {103, 13000}, 2, 0, 0},
        {image(PTX, 80, 84, 0), {90, 12040}, 0, 2, 0},
        {image(PTX, 80, 85, 0), {90, 12040}, 0, 0, 12050},
        {image(PTX, 80, 87, 0), {90, 12070}, 0, 0, 12080},
        {image(PTX, 80, 90, 0), {90, 12090}, 0, 0, 13000},
        {image(PTX, 90, 80, 0), {80, 13000}, 0, 0, 0},
        {image(PTX, 90, 80, ONE_ARCHITECTURE), {100, 13000}, 0, 0, 0},
        {image(PTX, 100, 90, ONE_FAMILY), {120, 13000}, 0, 0, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct file file = file_with(image(CUBIN, 75, 0, 0), cases[i].image);
        fatbin_survey_t survey;
        CHECK(fatbin_survey(&file, sizeof file, cases[i].target, &survey));
        CHECK(survey.units == 2 && !survey.damaged && survey.cubins[0] == 75);
        CHECK_THAT(survey.with_cubin == cases[i].with_cubin &&
                       survey.with_ptx == cases[i].with_ptx &&
                       survey.version_needed == cases[i].version_needed &&
                       survey.with_too_new_ptx == (cases[i].version_needed ? 2 : 0),
                   "case %zu", i);
    }
}

static void damage(random_t *generator, struct file *file)
{
    const uint64_t extremes[] = {0, 1, 8, sizeof *file, INT32_MAX, UINT32_MAX, INT64_MAX, -8, -1};
    for (uint64_t changes = 1 + random_below(generator, 4); changes > 0; changes--) {
        size_t width = (size_t) 1 << random_below(generator, 4);
        uint64_t value = random_below(generator, 2)
                             ? random_next(generator) >> random_below(generator, 64)
                             : extremes[random_below(generator, OPAL_COUNT_OF(extremes))];
        memcpy((char *) file + random_below(generator, sizeof *file / width) * width, &value,
               width);
    }
}

/* Each file ends where the readable memory does. */
static void damage_is_survived(long trials)
{
    size_t page = (size_t) sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQUAL(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    random_t generator = {5};
    long noticed = 0;
    for (long trial = 0; trial < trials; trial++) {
        struct file file = file_with(image(CUBIN, 90, 0, 0), image(PTX, 80, 90, 0));
        damage(&generator, &file);
        size_t size = trial % 8 ? sizeof file : random_below(&generator, sizeof file);
        fatbin_survey_t survey;
        fatbin_survey(memcpy(pages + 2 * page - size, &file, size), size,
                      (fatbin_target_t){90, 12000}, &survey);
        CHECK(survey.with_cubin + survey.with_ptx + survey.with_too_new_ptx <= survey.units);
        noticed += survey.damaged;
    }
    CHECK(noticed > trials / 10);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    images_are_judged();
    damage_is_survived(strtol(argv[1], NULL, 10));
    return 0;
}

/* Reads what GPU code an ELF file carries. NVIDIA does not document the format. */
#include "ompi/tools/ompi_info/fatbin.h"

#include <elf.h>
#include <string.h>

#define SECTION_NAME ".nv_fatbin"

static const uint32_t UNIT_MAGIC = 0xba55ed50;

enum { UNIT_ALIGNMENT = 8, IMAGE_PTX = 1, IMAGE_CUBIN = 2, HIGHEST_ARCHITECTURE = 9999 };

/* As sm_90a runs on 9.0 alone, and sm_100f on 10.x. */
enum { FOR_ONE_ARCHITECTURE = 1 << 20, FOR_ONE_FAMILY = 1 << 21 };

struct unit_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t body_size;
};

struct image_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t body_size;
    uint32_t unread_sizes[2];
    uint16_t ptx_minor, ptx_major;
    uint32_t architecture;
    uint32_t unread_name[2];
    uint64_t flags;
};

struct bytes {
    const char *start;
    size_t size;
};

/* From worst to best. */
enum fit { NO_FIT, TOO_NEW_PTX, PTX, CUBIN };

static bool slice(struct bytes whole, uint64_t offset, uint64_t size, struct bytes *part)
{
    if (offset > whole.size || size > whole.size - offset) {
        return false;
    }
    *part = (struct bytes){whole.start + offset, size};
    return true;
}

static bool read_at(struct bytes whole, uint64_t offset, void *value, size_t size)
{
    struct bytes part;
    if (!slice(whole, offset, size, &part)) {
        return false;
    }
    memcpy(value, part.start, size);
    return true;
}

/* PTX 7.0 came with CUDA 11.0, and they have kept in step, but that CUDA 12.6 brought no new PTX.
 */
static int version_for_ptx(int major, int minor)
{
    return (major + 4) * 1000 + (major == 8 && minor >= 6 ? minor + 1 : minor) * 10;
}

static enum fit fit_of(const struct image_header *image, fatbin_target_t target)
{
    int architecture = (int) image->architecture;
    bool same_family = architecture / 10 == target.architecture / 10;
    if (architecture > target.architecture ||
        (image->flags & FOR_ONE_ARCHITECTURE && architecture != target.architecture) ||
        (image->flags & FOR_ONE_FAMILY && !same_family)) {
        return NO_FIT;
    }
    if (image->kind == IMAGE_PTX) {
        return version_for_ptx(image->ptx_major, image->ptx_minor) <= target.driver_version
                   ? PTX
                   : TOO_NEW_PTX;
    }
    return image->kind == IMAGE_CUBIN && same_family ? CUBIN : NO_FIT;
}

static void note_cubin(fatbin_survey_t *survey, int architecture)
{
    for (int i = 0; i < FATBIN_MOST_ARCHITECTURES; i++) {
        if (!survey->cubins[i] || survey->cubins[i] == architecture) {
            survey->cubins[i] = architecture;
            return;
        }
    }
}

static void survey_unit(struct bytes unit, fatbin_target_t target, fatbin_survey_t *survey)
{
    enum fit best = NO_FIT;
    int version_needed = 0;
    struct image_header image;
    struct bytes body;
    for (size_t at = 0; at < unit.size; at += image.header_size + image.body_size) {
        if (!read_at(unit, at, &image, sizeof image) || image.header_size < sizeof image ||
            !slice(unit, at + image.header_size, image.body_size, &body) ||
            image.architecture > HIGHEST_ARCHITECTURE) {
            survey->damaged = true;
            return;
        }
        enum fit fit = fit_of(&image, target);
        best = fit > best ? fit : best;
        if (fit == TOO_NEW_PTX) {
            version_needed = version_for_ptx(image.ptx_major, image.ptx_minor);
        }
        if (image.kind == IMAGE_CUBIN) {
            note_cubin(survey, (int) image.architecture);
        }
    }
    survey->units++;
    survey->with_cubin += best == CUBIN;
    survey->with_ptx += best == PTX;
    survey->with_too_new_ptx += best == TOO_NEW_PTX;
    if (best == TOO_NEW_PTX && version_needed > survey->version_needed) {
        survey->version_needed = version_needed;
    }
}

/* The linker may leave zeros between units. */
static void survey_section(struct bytes section, fatbin_target_t target, fatbin_survey_t *survey)
{
    struct unit_header header;
    struct bytes unit;
    for (size_t at = 0; read_at(section, at, &header, sizeof header);) {
        if (header.magic == 0) {
            at += UNIT_ALIGNMENT;
        } else if (header.magic == UNIT_MAGIC && header.header_size >= sizeof header &&
                   slice(section, at + header.header_size, header.body_size, &unit)) {
            survey_unit(unit, target, survey);
            at += opal_round_up(header.header_size + header.body_size, UNIT_ALIGNMENT);
        } else {
            survey->damaged = true;
            return;
        }
    }
}

static bool read_section(struct bytes file, const Elf64_Ehdr *header, size_t index,
                         Elf64_Shdr *section)
{
    struct bytes table;
    return slice(file, header->e_shoff, header->e_shnum * sizeof *section, &table) &&
           read_at(table, index * sizeof *section, section, sizeof *section);
}

bool fatbin_survey(const void *file, size_t size, fatbin_target_t target, fatbin_survey_t *survey)
{
    struct bytes whole = {file, size};
    Elf64_Ehdr header;
    *survey = (fatbin_survey_t){0};
    if (!read_at(whole, 0, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB) {
        return false;
    }
    Elf64_Shdr section;
    struct bytes names;
    if (!read_section(whole, &header, header.e_shstrndx, &section) ||
        !slice(whole, section.sh_offset, section.sh_size, &names)) {
        survey->damaged = true;
        return true;
    }
    for (size_t i = 0; read_section(whole, &header, i, &section); i++) {
        char name[sizeof SECTION_NAME];
        struct bytes contents;
        if (read_at(names, section.sh_name, name, sizeof name) &&
            memcmp(name, SECTION_NAME, sizeof name) == 0) {
            survey->damaged = !slice(whole, section.sh_offset, section.sh_size, &contents);
            if (!survey->damaged) {
                survey_section(contents, target, survey);
            }
            break;
        }
    }
    return true;
}

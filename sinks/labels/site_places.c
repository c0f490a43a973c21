#include "sinks/labels/site_places.h"

#include "core/files.h"
#include "core/log.h"
#include "core/site_format.h"
#include "core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

/* One JSON object: {"MODULE+OFFSET": [[symbol, file, line], ...]}, by the module's id and in hexadecimal. */
#define PLACES_FILE "places"
#define PLACES_MAX_BYTES (64 * MIB)

struct module {
    struct recorded_module recorded;
    const struct entry *entry; /* NULL if it is lost */
    bool was_opened;
    struct symbols *symbols; /* NULL if the file is of no use */
    struct map places;       /* source_places, by offset */
};

struct site_places {
    struct dictionary *dictionary;
    struct map modules; /* struct module *, by id */
    json_t *kept;       /* read at first need; it owns the texts of all places */
    bool has_learned;
};

struct site_places *site_places_new(struct dictionary *dictionary)
{
    struct site_places *places = memory_new(sizeof *places);
    places->dictionary = dictionary;
    return places;
}

void site_places_free(struct site_places *places)
{
    struct module **module;
    map_each (module, &places->modules) {
        source_places *list;
        map_each (list, &(*module)->places)
            array_free(list);
        map_free(&(*module)->places);
        symbols_close((*module)->symbols);
        free((*module)->recorded.path);
        free(*module);
    }
    map_free(&places->modules);
    json_decref(places->kept);
    free(places);
}

/* --- Modules --- */

static struct module_entry identity_of(const struct entry *entry)
{
    struct module_entry identity;
    memcpy(&identity, entry->bytes, sizeof identity);
    return identity;
}

/* On the heap. */
static char *shown_path(const struct site_places *places, const char *path)
{
    char *hidden = homes_hide(&places->dictionary->homes, path, true), *valid = text_copy_valid(hidden ? hidden : path);
    free(hidden);
    return valid;
}

static struct module *describe_module(const struct site_places *places, const struct entry *entry)
{
    struct module *module = memory_new(sizeof *module);
    if (!entry || entry->size < sizeof(struct module_entry)) {
        module->recorded.path = text_copy("(module lost)");
        return module;
    }
    struct module_entry identity = identity_of(entry);
    for (size_t index = 0; index < MIN(identity.build_id_size, sizeof identity.build_id); index++)
        snprintf(module->recorded.build_id + 2 * index, 3, "%02x", identity.build_id[index]);
    module->recorded.path = shown_path(places, entry->bytes + sizeof identity);
    module->entry = entry;
    return module;
}

static struct module *find_module(struct site_places *places, name_id id)
{
    struct module **slot = map_add(&places->modules, id, sizeof(struct module *));
    if (!*slot)
        *slot = describe_module(places, dictionary_entry(places->dictionary, id, ENTRY_MODULE));
    return *slot;
}

const struct recorded_module *site_places_module(struct site_places *places, name_id module)
{
    return &find_module(places, module)->recorded;
}

static struct symbols *open_symbols(const struct entry *entry)
{
    struct module_entry recorded = identity_of(entry), now = recorded;
    const char *path = entry->bytes + sizeof recorded;
    if (!recorded.build_id_size && (!module_stamp(path, &now) || memcmp(&now, &recorded, sizeof now) != 0))
        return NULL;
    return symbols_open(path, &recorded);
}

/* --- Places --- */

static json_t *text_or_null(const char *text)
{
    if (!text)
        return json_null();
    char *valid = text_copy_valid(text);
    json_t *string = memory_checked(json_string(valid));
    free(valid);
    return string;
}

/* NULL if the file says nothing of the frame, so that a later look, with debug information at hand, may do better. */
static json_t *look_up_in_file(struct module *module, uint64_t offset)
{
    if (!module->was_opened && module->entry)
        module->symbols = open_symbols(module->entry);
    module->was_opened = true;
    if (!module->symbols)
        return NULL;

    source_places found = {0};
    symbols_look_up(module->symbols, offset - 1, &found); /* a return address lies after its call */
    json_t *list = NULL;
    if (found.items[0].symbol || found.items[0].file) {
        list = memory_checked(json_array());
        array_each (place, &found)
            json_array_append_new(
                list, json_pack("[ooi]", text_or_null(place->symbol), text_or_null(place->file), place->line));
    }
    array_free(&found);
    return list;
}

static json_t *read_kept(const char *folder)
{
    json_t *kept = NULL;
    struct stat status;
    char *path = folder ? text_format("%s/" PLACES_FILE, folder) : NULL;
    int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    free(path);
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size <= PLACES_MAX_BYTES) {
        char *text = memory_new(status.st_size + 1);
        kept = json_loadb(text, file_read_at(fd, text, status.st_size, 0), 0, NULL);
        free(text);
    }
    if (fd >= 0)
        close(fd);
    if (json_is_object(kept))
        return kept;
    json_decref(kept);
    return memory_checked(json_object());
}

static bool has_lines(const json_t *list)
{
    return json_is_string(json_array_get(json_array_get(list, 0), 1));
}

source_places site_places_of(struct site_places *places, struct site_frame frame)
{
    struct module *module = find_module(places, frame.module);
    source_places *found = map_add(&module->places, frame.offset, sizeof *found);
    if (found->count)
        return *found;

    if (!places->kept)
        places->kept = read_kept(places->dictionary->folder);
    char key[32];
    snprintf(key, sizeof key, "%x+%" PRIx64, frame.module, frame.offset);
    json_t *list = json_object_get(places->kept, key), *place;
    json_t *from_file = has_lines(list) ? NULL : look_up_in_file(module, frame.offset);
    if (from_file) {
        places->has_learned |= !json_equal(list, from_file);
        list = memory_checked(json_object_set_new(places->kept, key, from_file) == 0 ? from_file : NULL);
    }
    size_t index;
    json_array_foreach (list, index, place) {
        json_t *file = json_array_get(place, 1);
        char *shown = json_is_string(file) ? shown_path(places, json_string_value(file)) : NULL;
        json_string_set(file, shown);
        free(shown);
        *array_push(found) = (struct source_place){.symbol = json_string_value(json_array_get(place, 0)),
                                                   .file = json_string_value(json_array_get(place, 1)),
                                                   .line = (int)json_integer_value(json_array_get(place, 2))};
    }
    if (!found->count)
        *array_push(found) = (struct source_place){0};
    return *found;
}

/* --- Keeping them --- */

/* Under another name first, since readers take no lock against this. */
static int write_kept(const char *folder, const json_t *kept)
{
    char *path = text_format("%s/" PLACES_FILE, folder), *scratch = text_format("%s.%d", path, getpid());
    char *text = memory_checked(json_dumps(kept, JSON_COMPACT));
    int fd = open(scratch, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : file_write(fd, text, strlen(text));
    if (fd >= 0)
        close(fd);
    if (!error && rename(scratch, path) != 0)
        error = -errno;
    if (error && fd >= 0)
        unlink(scratch);
    free(text);
    free(scratch);
    free(path);
    return error;
}

void site_places_keep(struct dictionary *dictionary)
{
    if (!dictionary->folder)
        return;
    struct site_places *places = site_places_new(dictionary);
    for (name_id id = 1; id < dictionary->offsets.count; id++) {
        const struct entry *site = dictionary_entry(dictionary, id, ENTRY_SITE);
        for (size_t index = 0; site && index < site->size / sizeof(struct site_frame); index++)
            site_places_of(places, ((const struct site_frame *)site->bytes)[index]);
    }
    int error = places->has_learned ? write_kept(dictionary->folder, places->kept) : 0;
    if (error)
        log_warn("cannot keep the names of call sites in %s: %s. They last only as long as the program's files do",
                 dictionary->folder, error_text(error));
    site_places_free(places);
}

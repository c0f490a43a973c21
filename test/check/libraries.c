/* The gate's second workload: real libraries at their ordinary work. Each frame takes a batch of text through
 * jansson, glibc's regular expressions and zlib, as a service that stores logs might.
 *
 *   libraries TEXT_FILE [ZONE=PERCENT]...      that zone handles so many percent more items, in steps of 5 */
#include <zprof.h>

#include <jansson.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define FRAMES 20
#define ITEMS 20 /* in a frame, so one more is 5% */
#define ITEM_BYTES 300

static struct item {
    char text[ITEM_BYTES + 1];
    json_t *document;
    char *json;
    Bytef packed[2 * ITEM_BYTES];
    uLongf packed_size;
} items[ITEMS];

static regex_t pattern;
static z_stream packer;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "libraries: %s failed\n", what);
        exit(1);
    }
}

static void parse(struct item *item)
{
    json_t *document = json_loads(item->json, 0, NULL);
    require(document != NULL, "parse");
    json_decref(document);
}

static void print(struct item *item)
{
    free(json_dumps(item->document, JSON_INDENT(2)));
}

static void match(struct item *item)
{
    regmatch_t found;
    for (const char *at = item->text; regexec(&pattern, at, 1, &found, 0) == 0;)
        at += found.rm_eo;
}

static void pack(struct item *item)
{
    deflateReset(&packer);
    packer.next_in = (Bytef *)item->text;
    packer.avail_in = ITEM_BYTES;
    packer.next_out = item->packed;
    packer.avail_out = sizeof item->packed;
    require(deflate(&packer, Z_FINISH) == Z_STREAM_END, "pack");
    item->packed_size = packer.total_out;
}

static void unpack(struct item *item)
{
    Bytef text[ITEM_BYTES];
    require(uncompress(text, &(uLongf){sizeof text}, item->packed, item->packed_size) == Z_OK, "unpack");
}

static struct stage {
    const char *name;
    void (*handle)(struct item *);
    int more_items;
} stages[] = {{"parse", parse, 0}, {"match", match, 0}, {"print", print, 0}, {"pack", pack, 0}, {"unpack", unpack, 0}};

static void load(const char *path)
{
    FILE *file = fopen(path, "r");
    require(file != NULL, path);
    for (struct item *item = items; item < items + ITEMS; item++) {
        if (fread(item->text, ITEM_BYTES, 1, file) != 1) {
            rewind(file);
            require(fread(item->text, ITEM_BYTES, 1, file) == 1, "reading enough text");
        }
        char words[ITEM_BYTES + 1], *rest = memcpy(words, item->text, sizeof words);
        item->document = json_array();
        for (const char *word; (word = strsep(&rest, " \n"));)
            json_array_append_new(item->document, json_string(word));
        item->json = json_dumps(item->document, 0);
    }
    fclose(file);
}

int main(int count, char **arguments)
{
    const struct stage *end = stages + sizeof stages / sizeof *stages;
    require(count >= 2 && regcomp(&pattern, "[a-z]+(ing|ed|s)[ .,]", REG_EXTENDED) == 0, "starting");
    require(deflateInit(&packer, Z_DEFAULT_COMPRESSION) == Z_OK, "starting zlib");
    load(arguments[1]);
    for (int index = 2; index < count; index++) {
        char *percent = arguments[index], *name = strsep(&percent, "=");
        for (struct stage *stage = stages; stage < end; stage++) {
            if (percent && strcmp(name, stage->name) == 0)
                stage->more_items = atoi(percent) * ITEMS / 100;
        }
    }
    for (int frame = 0; frame < FRAMES; frame++) {
        zprof_root_begin("batch");
        for (const struct stage *stage = stages; stage < end; stage++) {
            zprof_zone_begin(stage->name);
            for (int index = 0; index < ITEMS + stage->more_items; index++)
                stage->handle(&items[(frame + index) % ITEMS]);
            zprof_zone_end();
        }
        zprof_zone_end();
    }
    return 0;
}

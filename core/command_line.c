#include "core/command_line.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#define MOST_WORDS_CHECKED 32 /* each costs a stat() */
#define ENDING_BYTES 48       /* kept free for the last count and the tag */
#define MODULE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

uint64_t command_line_key[2];

void command_line_choose_key(void)
{
    if (getrandom(command_line_key, sizeof command_line_key, GRND_NONBLOCK) != sizeof command_line_key) {
        command_line_key[0] = clock_ticks();
        command_line_key[1] = (uintptr_t)__builtin_frame_address(0) * (uintptr_t)command_line_key;
    }
}

bool command_line_shows_all(void)
{
    return setting_number(SETTING_ARGUMENTS) == ARGUMENTS_ALL;
}

/* --- The tag: SipHash-2-4, since tags of known commands would give away the key of a plain hash --- */

static uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
    while (count--) {
        v[0] += v[1], v[1] = rotate(v[1], 13) ^ v[0], v[0] = rotate(v[0], 32);
        v[2] += v[3], v[3] = rotate(v[3], 16) ^ v[2];
        v[0] += v[3], v[3] = rotate(v[3], 21) ^ v[0];
        v[2] += v[1], v[1] = rotate(v[1], 17) ^ v[2], v[2] = rotate(v[2], 32);
    }
}

static uint32_t tag_of(const char *bytes, size_t size)
{
    const uint64_t *key = command_line_key;
    if (!key[0] && !key[1])
        command_line_choose_key();
    uint64_t v[] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d, key[0] ^ 0x6c7967656e657261,
                    key[1] ^ 0x7465646279746573};
    for (size_t done = 0; done <= size; done += sizeof(uint64_t)) {
        uint64_t word = size - done < sizeof word ? (uint64_t)size << 56 : 0;
        memcpy(&word, bytes + done, MIN(size - done, sizeof word));
        v[3] ^= word;
        sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    sip_rounds(v, 4);
    return (uint32_t)(v[0] ^ v[1] ^ v[2] ^ v[3]);
}

/* --- Evidence --- */

static const char *proc_path(char path[40], pid_t pid, const char *file)
{
    if (pid)
        snprintf(path, 40, "/proc/%d/%s", pid, file);
    else
        stpcpy(stpcpy(path, "/proc/self/"), file); /* perhaps on a signal handler's small stack */
    return path;
}

/* Folders do not count: too many have the names that people give to weak passwords, such as `test`. */
static bool names_file(struct command_line *line, pid_t pid, const char *word)
{
    if (pid &&
        snprintf(line->scratch, PATH_MAX, "/proc/%d/%s/%s", pid, *word == '/' ? "root" : "cwd", word) >= PATH_MAX)
        return false;
    struct stat status;
    return stat(pid ? line->scratch : word, &status) == 0 && S_ISREG(status.st_mode);
}

static bool is_on_search_path(struct command_line *line, const char *name)
{
    struct stat status;
    for (const char *folder = secure_getenv("PATH"); folder && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        if (snprintf(line->scratch, PATH_MAX, "%.*s/%s", length, folder, name) < PATH_MAX &&
            stat(line->scratch, &status) == 0 && S_ISREG(status.st_mode))
            return true;
        folder += length;
    }
    return false;
}

/* The kernel calls a process after the file that it was started from, cut to 15 bytes. That may be a script. */
static bool is_name_of_word(struct command_line *line, pid_t pid, const char *name, const char *end)
{
    const char *word = line->whole;
    for (int index = 0; index < 3 && word < end; index++, word += strlen(word) + 1) {
        if (strncmp(basename(word), name, MAX(strlen(name), THREAD_NAME_BYTES - 1)) == 0 && names_file(line, pid, word))
            return true;
    }
    return false;
}

static void choose_program(struct command_line *line, pid_t pid, const char *claimed, const char *end)
{
    char path[40];
    ssize_t length = readlink(proc_path(path, pid, "exe"), line->scratch, PATH_MAX - 1);
    line->scratch[MAX(length, 0)] = '\0';
    snprintf(line->program, sizeof line->program, "%.*s", NAME_MAX, length > 0 ? basename(line->scratch) : "process");
    /* Of one that has ended, there is only the name that the kernel gave it at its exec. */
    bool has_ended = pid && length <= 0 && end == line->whole;
    if (command_line_shows_all() || has_ended ||
        (*claimed && !strchr(claimed, '/') &&
         (strstr(line->program, claimed) || is_name_of_word(line, pid, claimed, end) ||
          is_on_search_path(line, claimed))))
        snprintf(line->program, sizeof line->program, "%s", claimed);
}

/* --- The rule --- */

/* How far Python has read its own options, after which `-m` means something else. */
enum python_place { PAST_OPTIONS, AT_OPTION, AT_VALUE, AT_MODULE };

/* Returns whether Python's grammar vouches for the word. */
static bool follow_python(enum python_place *place, const char *word)
{
    enum python_place here = *place;
    *place = here == AT_VALUE ? AT_OPTION : PAST_OPTIONS;
    if (here == AT_MODULE)
        return *word && !word[strspn(word, MODULE_CHARACTERS)];
    if (here != AT_OPTION || word[0] != '-' || !word[1])
        return false;
    if (strchr("bBdEiIOPqsSuv", word[1]) && (!word[2] || strcmp(word, "-OO") == 0))
        *place = AT_OPTION;
    else if (strchr("mXW", word[1]) && !word[2])
        *place = word[1] == 'm' ? AT_MODULE : AT_VALUE;
    else if (word[1] == 'X' || word[1] == 'W')
        return *place = AT_OPTION, false;
    return *place != PAST_OPTIONS || strcmp(word, "-c") == 0;
}

/* A path that goes up may come down through the name of a home folder. */
static const char *shown_path(const char *path)
{
    return strstr(path, "../") ? basename(path) : path;
}

static void show_words(struct command_line *line, pid_t pid, const char *end)
{
    const char *word = line->whole, *first = line->program;
    if (strchr(word, '/') && names_file(line, pid, word))
        first = shown_path(word);
    else if (strcmp(word, first) != 0 && !strchr(word, '/') && is_on_search_path(line, word))
        first = word;
    char *next = stpcpy(line->shown, first), *limit = line->shown + sizeof line->shown - ENDING_BYTES;
    enum python_place python = strncmp(basename(first), "python", strlen("python")) == 0 ? AT_OPTION : PAST_OPTIONS;
    bool is_whole = strcmp(first, word) == 0;
    unsigned hidden = 0;
    for (int index = 1; (word += strlen(word) + 1) < end; index++) {
        const char *shown = NULL;
        if (follow_python(&python, word))
            shown = word;
        else if (index < MOST_WORDS_CHECKED && names_file(line, pid, word))
            shown = shown_path(word);
        if (shown && next + strlen(shown) + ENDING_BYTES < limit) {
            next += hidden ? sprintf(next, " <%u hidden>", hidden) : 0;
            next += sprintf(next, " %s", shown);
            hidden = 0;
        } else {
            shown = NULL;
            hidden += *word != '\0'; /* a title is padded with zeroes */
        }
        is_whole &= shown == word;
    }
    next += hidden ? sprintf(next, " <%u hidden>", hidden) : 0;
    if (!is_whole)
        sprintf(next, " #%08" PRIx32, tag_of(line->whole, end - line->whole));
}

void command_line_read(struct command_line *line, pid_t pid, const char *claimed)
{
    char path[40];
    char *end = line->whole + file_read_text(proc_path(path, pid, "cmdline"), line->whole, sizeof line->whole);
    choose_program(line, pid, claimed, end);
    line->shown[0] = '\0';
    if (!command_line_shows_all() && end > line->whole)
        show_words(line, pid, end);
    for (char *byte = line->whole; byte + 1 < end; byte++)
        *byte = (char)(*byte ? *byte : ' ');
    if (command_line_shows_all())
        memcpy(line->shown, line->whole, strlen(line->whole) + 1);
}

bool command_line_is_title(pid_t pid, const char *thread_name)
{
    char path[40], title[THREAD_NAME_BYTES + 1];
    size_t length = command_line_shows_all() ? 0 : file_read_text(proc_path(path, pid, "comm"), title, sizeof title);
    return length && strlen(thread_name) == length - 1 && memcmp(thread_name, title, length - 1) == 0;
}

void command_line_name_thread(char name[THREAD_NAME_BYTES])
{
    const char *file = (const char *)getauxval(AT_EXECFN), *program = file ? basename(file) : "";
    prctl(PR_GET_NAME, name);
    if (strncmp(name, program, THREAD_NAME_BYTES - 1) != 0 && command_line_is_title(0, name))
        *stpncpy(name, program, THREAD_NAME_BYTES - 1) = '\0';
}

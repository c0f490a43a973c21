/* A reader of a made-up format, to show that any can deliver samples. Each line is "MILLISECOND TID OUTER;INNER", a
 * sample of the millisecond that ends there, or "zone FIRST_MS LAST_MS". A function may end with ":LINE", and one named
 * "sleep" is blocked. "turn KIND OTHER_TID FLAGS" before a sample makes it a turn; that of a queue has milliseconds for
 * flags. Prints the report. Usage: tiny_reader FILE [SAMPLER [FRAME]] */
#include "core/import/events.h"
#include "core/import/import.h"
#include "core/import/samples.h"
#include "core/read/timeline.h"
#include "sinks/report/report.h"

#define PID VALUE_OF_ID(1)

static const char *sampler = "tiny";

static void read_zone(struct import *import, char *text)
{
    struct event event = {'X', "zone", "", PID, PID, .item.begin_ns = strtol(text, &text, 10) * NS_PER_MS};
    event.item.end_ns = strtol(text, NULL, 10) * NS_PER_MS;
    import_event(import, &event);
}

static struct sample read_turn(char **text)
{
    struct sample turn = {.turn = strtoul(*text + strlen("turn"), text, 10)};
    turn.other_key = strtoul(*text, text, 10);
    turn.other_key |= turn.other_key ? THREAD_KEY_MARK : 0;
    uint8_t flags = strtoul(*text, text, 10);
    turn.turn_flags = turn.turn == TURN_QUEUED ? 0 : flags;
    turn.queued_ns = turn.turn == TURN_QUEUED ? flags * NS_PER_MS : 0;
    return turn;
}

static void read_sample(struct import *import, struct imported_process *process, char *text)
{
    struct sample sample = *text == 't' ? read_turn(&text) : (struct sample){.ns = NS_PER_MS};
    int64_t ns = strtol(text, &text, 10) * NS_PER_MS;
    struct imported_thread *thread = import_thread(import, process, VALUE_OF_ID(strtoul(text, &text, 10)));
    thread->name = name_table_text(&import->names, thread->tid == process->pid ? "main" : "worker");
    name_id stack = 0;
    sample.state = strstr(text, ";sleep") ? STATE_SLEEP : sample.turn == TURN_BLOCKS ? STATE_LOCK : STATE_WORKING;
    for (text++; text && *text;) {
        char *line = strsep(&text, ";"), *name = strsep(&line, ":");
        uint32_t flags = strcmp(name, "sleep") == 0 && sample.turn ? FUNCTION_IS_SYSTEM : 0;
        stack = import_stack(
            process, stack,
            &(struct stack_frame){name, "app", "app.c", .line = line ? strtoul(line, NULL, 10) : 7, flags});
    }
    sample.tid = thread->tid;
    sample.frame = stack;
    sample.key = sample.turn ? thread->tid | THREAD_KEY_MARK : 0;
    import_sample(process, ns, sample);
}

static enum reading read_lines(struct import *import, struct input_file *file)
{
    static char text[1 << 22];
    char *rest = text;
    input_file_read(file, text, sizeof text - 1);
    struct imported_process *process = import_process(import, PID);
    import_begin_samples(process, sampler, 1000);
    name_table_fact(&process->observed->names, FACT_SAMPLING, SAMPLING_CORES, "64");
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (*line == 'z')
            read_zone(import, line + strlen("zone"));
        else
            read_sample(import, process, line);
    }
    return READ_TRACE;
}

int main(int argc, char **argv)
{
    struct input_file file;
    recording_list recordings = {0};
    struct imports imports = {&recordings, &(struct map){0}, NULL, NULL};
    sampler = argc > 2 ? argv[2] : sampler;
    if (argc < 2 || !input_file_open(&file, argv[1]) ||
        import_with(&(struct reader){.read = read_lines}, &file, &imports, NULL) != READ_TRACE)
        return 2;
    struct report *report = report_new(&(struct report_options){.frame = argc > 3 ? argv[3] : NULL, .warmup = -1});
    timeline_play_all(recordings.items, recordings.count, (struct sink *const[]){report_sink(report), NULL}, NULL);
    return json_dumpf(report_data_to_json(report_finish(report)), stdout, 0);
}

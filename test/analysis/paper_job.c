/* Prints the report on made-up samples. Usage: paper_job FILE, whose lines are
 *
 *     fact PID KEY TEXT
 *     sample PID TID END_US US QUEUED_US STATE STACK
 *
 * A stack is FUNCTION@FILE:LINE;... from the outermost in. A file that ends in .py is Python, and others are modules.
 */
#include "core/files.h"
#include "core/import/events.h"
#include "core/import/import.h"
#include "core/import/samples.h"
#include "core/read/timeline.h"
#include "sinks/report/report.h"

static char *path;

static void read_sample(struct import *import, struct imported_process *process, char *text)
{
    uint32_t tid = import_thread(import, process, VALUE_OF_ID(strtoul(text, &text, 10)))->tid;
    int64_t end_ns = strtol(text, &text, 10) * 1000;
    struct sample sample = {tid, .ns = strtoul(text, &text, 10) * 1000};
    sample.queued_ns = strtoul(text, &text, 10) * 1000;
    sample.state = strtoul(text, &text, 10);
    for (text++; text && *text;) {
        const char *function = strsep(&text, "@"), *file = strsep(&text, ":");
        struct stack_frame frame = {function, file, file, strtoul(strsep(&text, ";"), NULL, 10),
                                    text_ends_with(file, ".py") ? FUNCTION_IS_PYTHON : 0};
        sample.frame = import_stack(process, sample.frame, &frame);
    }
    import_sample(process, end_ns, sample);
}

static enum reading read_lines(struct import *import, struct input_file *unused)
{
    (void)unused;
    FILE *file = fopen(path, "r");
    for (char line[4096], *text; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        struct imported_process *process = import_process(import, VALUE_OF_ID(strtoul(strchr(line, ' '), &text, 10)));
        import_begin_samples(process, "paper", 500);
        if (*line == 's') {
            read_sample(import, process, text);
        } else {
            uint64_t key = strtoul(text, &text, 10);
            name_table_fact(&process->observed->names, FACT_SAMPLING, key, text + 1);
        }
    }
    fclose(file);
    return READ_TRACE;
}

int main(int argc, char **argv)
{
    struct input_file file;
    recording_list recordings = {0};
    struct imports imports = {&recordings, &(struct map){0}, NULL, NULL};
    if (argc != 2 || !input_file_open(&file, path = argv[1]) ||
        import_with(&(struct reader){.read = read_lines}, &file, &imports, NULL) != READ_TRACE)
        return 2;
    struct report *report = report_new(NULL);
    timeline_play_all(recordings.items, recordings.count, (struct sink *const[]){report_sink(report), NULL}, NULL);
    return json_dumpf(report_data_to_json(report_finish(report)), stdout, 0);
}

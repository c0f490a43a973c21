#include "scripts/cli/run/flags.h"

#include "core/containers.h"
#include "core/settings.h"
#include "scripts/cli/command.h"

#include <stdio.h>
#include <string.h>

enum { FLAG_REPEAT = 256, FLAG_FIRST_SETTING };

static const char *const value_words[] = {
    [VALUE_BACKENDS] = "LIST", [VALUE_PATH] = "FILE",           [VALUE_TEXT] = "TEXT",
    [VALUE_COUNT] = "N",       [VALUE_CHOICE] = "WORD",         [VALUE_CHOICE_OR_PATH] = "WORD",
    [VALUE_DURATION] = "TIME", [VALUE_SIZE] = "SIZE",           [VALUE_SWITCH] = "",
    [VALUE_CAPTURE] = "WORD",  [VALUE_CHOICE_OR_RATE] = "WORD", [VALUE_CHOICE_OR_KEYS] = "LIST",
    [VALUE_SOURCES] = "LIST",
};

/* The setting's key, with hyphens. */
static const char *flag_name(enum setting setting)
{
    static char names[SETTING_COUNT][24];
    snprintf(names[setting], sizeof names[setting], "%s", setting_definitions[setting].key);
    for (char *underscore = names[setting]; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return names[setting];
}

static void print_help(void)
{
    puts("usage: zprof run [flags] [--] PROGRAM [ARGUMENT...]\n"
         "\n"
         "Profiles the program and its children, even if they crash. Writes one trace, prints the report on stderr,\n"
         "and exits with the program's status. With --report and no -o, it writes no trace.\n");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_definition *definition = &setting_definitions[setting];
        char *usage = text_format("--%s %s", flag_name(setting), value_words[definition->type]);
        printf("  %-3s %-19s %s", setting == SETTING_OUTPUT ? "-o," : "", usage, definition->help);
        if (definition->choices[0] || definition->type == VALUE_BACKENDS)
            printf(": %s", definition->expected);
        putchar('\n');
        free(usage);
    }
    printf("      %-19s %s\n", "--repeat N", "run N times into one report, for zprof check");
    puts("\nEach flag but --repeat overrides its variable, as --max-size does ZPROF_MAX_SIZE.");
}

static bool apply_setting(enum setting setting, const char *text)
{
    int64_t number;
    if (*text && !setting_parse(setting, text, &number)) {
        usage_error("--%s %.200s: %s", flag_name(setting), text, setting_fault(setting, text).text);
        return false;
    }
    variable_set(setting_definitions[setting].variable, text);
    return true;
}

bool run_flags_parse(struct run_flags *flags, int count, char **arguments, int *status)
{
    struct option options[SETTING_COUNT + 3] = {[SETTING_COUNT] = {"repeat", required_argument, NULL, FLAG_REPEAT},
                                                {"help", no_argument, NULL, 'h'}};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        int has_value = setting_definitions[setting].type == VALUE_SWITCH ? optional_argument : required_argument;
        options[setting] = (struct option){flag_name(setting), has_value, NULL, FLAG_FIRST_SETTING + (int)setting};
    }
    *flags = (struct run_flags){0};
    *status = EXIT_BAD_INPUT;
    for (int flag; (flag = flag_next(count, arguments, "+:o:h", options)) != -1;) {
        bool is_good = false;
        if (flag == 'h') {
            print_help();
            *status = 0;
        } else if (flag == FLAG_REPEAT) {
            is_good = flag_parse_count("--repeat", optarg, 1, &flags->repeat);
        } else if (flag != '?') {
            is_good = apply_setting(flag == 'o' ? SETTING_OUTPUT : flag - FLAG_FIRST_SETTING, optarg ? optarg : "1");
        }
        if (!is_good)
            return false;
    }
    if (optind == count) {
        usage_error("name a program to run");
        return false;
    }
    flags->program = arguments + optind;
    /* A run sets this one for ovphysx, so an inherited value says nothing about what is wanted of zprof. */
    unsetenv(setting_definitions[SETTING_BACKEND].ovphysx_variable);
    settings_load_environment(true);
    return true;
}

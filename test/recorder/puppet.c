/* Does what its arguments say, or with none, each line of its input, which it answers with a line. A command is a
 * letter and a text. It prints the level that each NVTX call returns. */
#include "test/hosts/scenario.h"

#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>

static char **own_words;

static nvtxDomainHandle_t domain_of(char *text, const char **name)
{
    char *slash = strchr(text, '/');
    *name = slash ? slash + 1 : text;
    if (!slash)
        return NULL;
    *slash = '\0';
    return nvtxDomainCreateA(text);
}

static void push(char *text)
{
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_ASCII};
    nvtxDomainHandle_t domain = domain_of(text, &event.message.ascii);
    printf("%d ", nvtxDomainRangePushEx(domain, &event));
}

static void *spin(void *unused)
{
    zprof_thread_name("spinner");
    for (;;) {
        zones("spin", 20);
        usleep(20);
    }
    return unused;
}

static void run_child(const char *name, int execs)
{
    fflush(stdout);
    pid_t child = fork();
    if (!child && execs)
        execl(own_words[0], own_words[0], name, NULL);
    if (!child) {
        zones(name, 1);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void obey(char *command)
{
    static uint64_t range;
    char *text = command + 1;
    const char *name;
    // clang-format off
    switch (*command) {
    case '(': zprof_zone_begin(text); break;
    case '{': zprof_root_begin(text); break;
    case ')': zprof_zone_end(); break;
    case '.': zones(text, 1); break;
    case '!': zprof_mark(text); break;
    case '[': range = zprof_range_begin(text); break;
    case ']': zprof_range_end(range); break;
    case '<': push(text); break;
    case '>': printf("%d ", nvtxDomainRangePop(domain_of(text, &name))); break;
    case 's': sleep_ms(strtol(text, NULL, 10)); break;
    case 't': start_thread(spin, NULL); break;
    case 'f': run_child(text, 0); break;
    case 'x': run_child(text, 1); break;
    case 'z': { ZPROF_ZONE("literal"); } break;
    default: CHECK(!"a known command");
    }
    // clang-format on
}

int main(int count, char **words)
{
    own_words = words;
    for (int index = 1; index < count; index++)
        obey(words[index]);
    for (char line[256]; count == 1 && fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
        puts("done");
        fflush(stdout);
    }
    return 0;
}

/* Exports jansson's names with other meanings, as json-c does. Neither side may reach the other's. */
#include <zprof.h>

#include <stdlib.h>

#define CLASH(name) \
    void name(void) \
    {               \
        abort();    \
    }

CLASH(json_object_get)
CLASH(json_object_iter_next)
CLASH(json_string)
CLASH(json_dumps)
CLASH(json_delete)

int main(void)
{
    ZPROF_ZONE("a \"quoted\" name");
    return dlsym(RTLD_DEFAULT, "json_pack") || dlsym(RTLD_DEFAULT, "deflate") || dlsym(RTLD_DEFAULT, "_Unwind_Resume");
}

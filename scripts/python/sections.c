/* zprof._sections: the hot path of zprof.Profiler, which in Python would cost more than nvtx.annotate does.
 * It uses only the stable ABI, so one build serves every Python from 3.9 on. The GIL guards all state. */
#define Py_LIMITED_API 0x03090000
#include <Python.h>

#define ZPROF_BUILDING_LIBRARY /* the types alone: Python hands over the table */
#include "zprof.h"

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#define OUTSIDE_ROOTS (-1)

/* A section at one path. Durations are in nanoseconds. */
struct node {
    Py_ssize_t parent;
    PyObject *name;
    unsigned long long calls, total, least, most;
    unsigned __int128 squares;
};

struct open_call {
    pthread_t thread;
    const struct section *section;
    Py_ssize_t node; /* what its children hang from */
    bool has_own_node;
    bool is_warmup;
    bool is_traced;
    uint64_t began;
};

struct tree {
    PyObject ob_base;
    struct node *nodes;
    struct open_call *open; /* of all threads, oldest first */
    Py_ssize_t node_count, node_capacity, open_count, open_capacity;
    long long warmup_left;
    int syncs, device, to_nvtx;
};

struct section {
    PyObject ob_base;
    struct tree *tree;
    PyObject *name, *encoded_name;
    PyObject *node_by_parent; /* a dict of numbers */
    int is_root;
};

static const struct zprof_api *api;
static int zones_wait_for_gpu;
static PyObject *tree_type;

/* The GPU's host callbacks may need the GIL. Otherwise it is kept, or other threads would stretch the section. */
#define CALL_LIBRARY(waits_for_gpu, call)                                    \
    do {                                                                     \
        PyThreadState *state = (waits_for_gpu) ? PyEval_SaveThread() : NULL; \
        call;                                                                \
        if (state)                                                           \
            PyEval_RestoreThread(state);                                     \
    } while (0)

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* The array with room for one more item, or NULL with an exception set. */
static void *with_room(void *items, Py_ssize_t count, Py_ssize_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    Py_ssize_t wanted = 2 * count + 16;
    items = PyMem_Realloc(items, wanted * item_size);
    if (!items)
        return PyErr_NoMemory();
    *capacity = wanted;
    return items;
}

static void free_object(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

/* --- Tree --- */

static PyObject *tree_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    struct tree *tree = (struct tree *)PyType_GenericAlloc(type, 0);
    if (tree && !PyArg_ParseTuple(arguments, "Lpip", &tree->warmup_left, &tree->syncs, &tree->device, &tree->to_nvtx))
        Py_CLEAR(tree);
    return (PyObject *)tree;
}

static void tree_free(struct tree *tree)
{
    for (Py_ssize_t index = 0; index < tree->node_count; index++)
        Py_DECREF(tree->nodes[index].name);
    PyMem_Free(tree->nodes);
    PyMem_Free(tree->open);
    free_object(&tree->ob_base);
}

static PyObject *tree_nodes(struct tree *tree, PyObject *Py_UNUSED(nothing))
{
    PyObject *list = PyList_New(0);
    for (Py_ssize_t index = 0; list && index < tree->node_count; index++) {
        struct node node = tree->nodes[index];
        PyObject *item =
            Py_BuildValue("nOKKKKKK", node.parent, node.name, node.calls, node.total, node.least, node.most,
                          (unsigned long long)(node.squares >> 64), (unsigned long long)node.squares);
        if (!item || PyList_Append(list, item) < 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *tree_warmup_left(struct tree *tree, PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromLongLong(tree->warmup_left);
}

/* This thread's latest open call, of `section` unless that is NULL. */
static struct open_call *latest_call(const struct tree *tree, const struct section *section)
{
    pthread_t thread = pthread_self();
    for (Py_ssize_t index = tree->open_count; index-- > 0;) {
        struct open_call *call = &tree->open[index];
        if (pthread_equal(call->thread, thread) && (!section || call->section == section))
            return call;
    }
    return NULL;
}

static void add_duration(struct node *node, uint64_t duration)
{
    node->calls++;
    node->total += duration;
    node->squares += (unsigned __int128)duration * duration;
    node->least = duration < node->least ? duration : node->least;
    node->most = duration > node->most ? duration : node->most;
}

/* --- Section --- */

static PyObject *section_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *tree, *name, *encoded_name;
    int is_root;
    if (!PyArg_ParseTuple(arguments, "O!USp", tree_type, &tree, &name, &encoded_name, &is_root))
        return NULL;
    struct section *section = (struct section *)PyType_GenericAlloc(type, 0);
    if (!section)
        return NULL;
    Py_INCREF(tree);
    Py_INCREF(name);
    Py_INCREF(encoded_name);
    *section = (struct section){section->ob_base, (struct tree *)tree, name, encoded_name, PyDict_New(), is_root};
    if (!section->node_by_parent)
        Py_CLEAR(section);
    return (PyObject *)section;
}

static void section_free(struct section *section)
{
    Py_DECREF(&section->tree->ob_base);
    Py_DECREF(section->name);
    Py_DECREF(section->encoded_name);
    Py_XDECREF(section->node_by_parent);
    free_object(&section->ob_base);
}

/* These two return a node's index, or -1 with an exception set. */
static Py_ssize_t add_node(struct section *section, Py_ssize_t parent, PyObject *key)
{
    struct tree *tree = section->tree;
    struct node *nodes = with_room(tree->nodes, tree->node_count, &tree->node_capacity, sizeof *nodes);
    if (!nodes)
        return -1;
    Py_ssize_t index = tree->node_count++;
    tree->nodes = nodes;
    Py_INCREF(section->name);
    nodes[index] = (struct node){.parent = parent, .name = section->name, .least = ULLONG_MAX};

    PyObject *value = PyLong_FromSsize_t(index);
    if (!value || PyDict_SetItem(section->node_by_parent, key, value) < 0)
        index = -1;
    Py_XDECREF(value);
    return index;
}

static Py_ssize_t node_under(struct section *section, Py_ssize_t parent)
{
    PyObject *key = PyLong_FromSsize_t(parent);
    if (!key)
        return -1;
    PyObject *known = PyDict_GetItemWithError(section->node_by_parent, key);
    Py_ssize_t index = known ? PyLong_AsSsize_t(known) : add_node(section, parent, key);
    Py_DECREF(key);
    return index;
}

static bool open_call(struct section *section, bool is_traced)
{
    struct tree *tree = section->tree;
    const struct open_call *outer = latest_call(tree, NULL);
    struct open_call call = {.thread = pthread_self(),
                             .section = section,
                             .node = outer ? outer->node : OUTSIDE_ROOTS,
                             .is_warmup = outer && outer->is_warmup,
                             .is_traced = is_traced};
    /* A root inside a root, and a section outside any, have no place in the report. */
    call.has_own_node = section->is_root == (call.node == OUTSIDE_ROOTS);
    if (call.has_own_node && section->is_root) {
        call.is_warmup = tree->warmup_left > 0;
        tree->warmup_left -= call.is_warmup;
    }
    if (call.has_own_node && (call.node = node_under(section, call.node)) < 0)
        return false;

    struct open_call *open = with_room(tree->open, tree->open_count, &tree->open_capacity, sizeof call);
    if (!open)
        return false;
    tree->open = open;
    open[tree->open_count++] = call;
    return true;
}

static PyObject *section_enter(struct section *section, PyObject *Py_UNUSED(nothing))
{
    const struct tree *tree = section->tree;
    const char *name = PyBytes_AsString(section->encoded_name);
    bool is_traced = __atomic_load_n(&api->enabled, __ATOMIC_RELAXED);
    if (!open_call(section, is_traced))
        return NULL;
    if (tree->syncs)
        CALL_LIBRARY(true, api->device_sync(tree->device));
    if (tree->to_nvtx)
        api->nvtx_push(name);
    if (is_traced)
        CALL_LIBRARY(zones_wait_for_gpu, (section->is_root ? api->root_begin : api->zone_begin)(name));
    /* Looked up again, since other threads may have run. */
    struct open_call *call = latest_call(tree, section);
    if (call)
        call->began = now_ns();
    Py_RETURN_NONE;
}

static PyObject *section_exit(struct section *section, PyObject *Py_UNUSED(exception))
{
    struct tree *tree = section->tree;
    if (tree->syncs)
        CALL_LIBRARY(true, api->device_sync(tree->device));
    uint64_t ended = now_ns();
    struct open_call *found = latest_call(tree, section);
    if (!found) /* entered on another thread, as a generator's may be */
        Py_RETURN_NONE;
    struct open_call call = *found;
    tree->open_count--;
    memmove(found, found + 1, (tree->open + tree->open_count - found) * sizeof call);

    if (call.has_own_node && !call.is_warmup)
        add_duration(&tree->nodes[call.node], ended - call.began);
    if (call.is_traced)
        CALL_LIBRARY(zones_wait_for_gpu, api->zone_end());
    if (tree->to_nvtx)
        api->nvtx_pop();
    Py_RETURN_NONE;
}

/* --- The module --- */

static PyObject *use_library(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "Kp", &address, &zones_wait_for_gpu))
        return NULL;
    api = (const struct zprof_api *)(uintptr_t)address;
    if (api->size < sizeof *api)
        return PyErr_Format(PyExc_ImportError,
                            "the libzprof.so that is loaded is older than this module's " ZPROF_VERSION);
    Py_RETURN_NONE;
}

static PyMethodDef tree_methods[] = {
    {"nodes", (PyCFunction)tree_nodes, METH_NOARGS, NULL},
    {"warmup_left", (PyCFunction)tree_warmup_left, METH_NOARGS, NULL},
    {0},
};
static PyMethodDef section_methods[] = {
    {"__enter__", (PyCFunction)section_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)section_exit, METH_VARARGS, NULL},
    {0},
};
static PyMethodDef module_methods[] = {{"use_library", use_library, METH_VARARGS, NULL}, {0}};

static PyType_Slot tree_slots[] = {
    {Py_tp_new, tree_new}, {Py_tp_dealloc, tree_free}, {Py_tp_methods, tree_methods}, {0}};
static PyType_Slot section_slots[] = {
    {Py_tp_new, section_new}, {Py_tp_dealloc, section_free}, {Py_tp_methods, section_methods}, {0}};

/* Returns the type, which the module owns. */
static PyObject *add_type(PyObject *module, const char *name, int size, PyType_Slot *slots)
{
    PyObject *type = PyType_FromSpec(&(PyType_Spec){name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots});
    if (type && PyModule_AddObject(module, strrchr(name, '.') + 1, type) < 0)
        Py_CLEAR(type);
    return type;
}

PyMODINIT_FUNC PyInit__sections(void)
{
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "zprof._sections", .m_size = -1,
                                            .m_methods = module_methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && !((tree_type = add_type(module, "zprof._sections.Tree", sizeof(struct tree), tree_slots)) &&
                    add_type(module, "zprof._sections.Section", sizeof(struct section), section_slots)))
        Py_CLEAR(module);
    return module;
}

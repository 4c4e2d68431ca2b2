// Replays a graph's launches, copies and fills, whose arguments graphs/in_launcher.py has packed.

#include "interrupts.h"

typedef struct {
    Program* program;  // with none, this is a copy, or if there is no source either, a fill
    const void* slots;
    const long long* extent;
    const Span* spans;
    uint32_t* fault;
    long long fault_words, count, is_private;
    void* target;
    const void* source;
    long long bytes;
} Node;

enum { LARGE_COPY = 1 << 16 };  // bytes, which are worth giving up the GIL for

// These two return 0, or 1 with a Python exception set. Whatever is not tiny heeds Ctrl-C, since
// many short launches add up to a long time that the watchdog does not see.
static int move_bytes(const Node* node)
{
    PyThreadState* python = node->bytes < LARGE_COPY ? 0 : PyEval_SaveThread();
    if (node->source) __builtin_memmove(node->target, node->source, node->bytes);
    else __builtin_memset(node->target, 0, node->bytes);
    if (python) PyEval_RestoreThread(python);
    return python && PyErr_CheckSignals() < 0;
}

static int launch_node(const Node* node)
{
    Program* program = node->program;
    if (is_tiny(program, node->count)) return run_tiny(program, node->slots, node->extent, node->count);
    return polykern_launch(program, node->slots, node->extent, node->count, node->spans, node->is_private) ||
           PyErr_CheckSignals() < 0;
}

static void call_with(PyObject* function, long number)
{
    PyObject* argument = PyLong_FromLong(number);
    if (argument) Py_DecRef(PyObject_CallFunctionObjArgs(function, argument, (void*)0));
    Py_DecRef(argument);
}

// replay(stream), where `self` has the nodes' bytes, and what raises the fault of a node.
static PyObject* replay(PyObject* self, PyObject* const* call, Py_ssize_t count)
{
    PyObject* bytes = PyTuple_GetItem(self, 0);
    const Node* nodes = (const Node*)PyBytes_AsString(bytes);
    const long length = PyObject_Size(bytes) / sizeof(Node);
    for (long k = 0; k < length; ++k) {
        const Node* node = &nodes[k];
        const int raised = node->program ? launch_node(node) : move_bytes(node);
        const int failed = node->fault_words && node->fault[0];
        if (failed && !raised) call_with(PyTuple_GetItem(self, 1), k);
        if (!failed && !raised) continue;
        for (int word = 0; word < node->fault_words; ++word) node->fault[word] = 0;
        return 0;
    }
    Py_IncRef(&_Py_NoneStruct);
    return &_Py_NoneStruct;
}

PyObject* polykern_replayer(PyObject* self)
{
    static PyMethodDef definition = {"replay", replay, METH_FASTCALL, 0};
    return PyCMethod_New(&definition, self, 0, 0);
}

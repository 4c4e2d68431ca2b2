// Repeats a launch that Python has checked once, without running any Python.
//
// launch/routes.py writes a route: steps that fetch each value, check that it is like the one that
// Python saw, and fill in the entry's arguments. Any doubt declines the launch.

#include "graphs.h"

// routes.py explains the steps. It and host_routes.py mirror these enumerations and structures.
enum {
    FIXED, ITEM, ATTRIBUTE, GLOBAL,
    IS, ALIAS, SAME, TYPE, LENGTH, LACKS, SETTING,
    INTEGER, LARGE, REAL, TRUTH, BUFFER, LENT, ARRAY, ALIGNED, USE,
    EXTENT, PASS,
    NUMBER, PART, APPLY, TEST, CALL,
};
enum { ADD, MUL, MIN, MAX, FLOOR_DIV, SHL };  // as in transpiler/conditions.py
enum { MAX_RANK = 8 };
enum { CONTIGUOUS, ROWS, STRIDED };
enum { VALUE, POINTER, SHAPE, STRIDE, FAULT };
enum { AS_INTEGER, AS_BOOL, AS_E4M3FN, AS_E5M2, AS_FLOAT16, AS_BFLOAT16, AS_FLOAT32, AS_FLOAT64 };

typedef union {
    long long integer;
    double real;
    PyObject* object;
    const char* text;
} Operand;

typedef struct {
    long long operation, source;
    Operand a, b, c;
} Step;

typedef struct {
    Program* program;
    long long steps, registers, arrays, slots, fault_words;
    long long narrow_span, wide, max_items, disjoint;
    PyObject *base, *array_type, *are_aliases;  // "base", `np.ndarray`, and from file_maps.py
    PyObject* raise_fault;  // is called with the bytes of those words
    Step step[];
} Route;

typedef struct {
    Py_buffer view;  // its `obj` is null for another library's array
    Py_ssize_t shape[MAX_RANK], strides[MAX_RANK];  // of such an array
    char *low, *high;  // the bytes that it spans
    int used, written;
} Array;

typedef struct {
    PyObject* object;
    long long integer;
    double real;
    Array* array;
    int undefined;  // as a term: it is past 64 bits, or has a zero divisor or a negative shift
} Register;

// Little-endian, so an integer of any size is the start of a long one.
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "polykern needs a little-endian CPU");
typedef union {
    long long integer;
    float float32;
    double float64;
    void* pointer;
} Slot;

typedef struct {
    Register* registers;
    Array* arrays;
    Slot* slots;
    const Array** sources;  // of each slot that is a pointer to one
    uint32_t* fault;  // where a kernel with tests tells of one; the first word is 0 until then
    int register_count, array_count, slot_count, rank;
    long long extent[MAX_RANK], count, items;
} State;

static PyObject* type_of(PyObject* object)
{
    PyObject* type = PyObject_Type(object);
    Py_DecRef(type);  // the object keeps it alive
    return type;
}

// Equal in type and value, all the way down; the two zeros differ.
static int same(PyObject* a, PyObject* b)
{
    if (a == b) return 1;
    PyObject* type = type_of(a);
    if (type != type_of(b)) return 0;
    if (PyType_GetFlags(type) & Py_TPFLAGS_TUPLE_SUBCLASS) {
        Py_ssize_t n = PyTuple_Size(a);
        if (n != PyTuple_Size(b)) return 0;
        while (n--) {
            if (!same(PyTuple_GetItem(a, n), PyTuple_GetItem(b, n))) return 0;
        }
        return 1;
    }
    if (PyObject_RichCompareBool(a, b, Py_EQ) != 1) return 0;
    if (PyObject_IsTrue(a) == 1) return 1;
    const Operand x = {.real = PyFloat_AsDouble(a)}, y = {.real = PyFloat_AsDouble(b)};
    return x.integer == y.integer && !PyErr_Occurred();
}

static long long magnitude(long long n)
{
    return n < 0 ? -n : n;
}

// DLPack's `DLTensor`.
typedef struct {
    char* data;
    int32_t device_type, device_id, rank;
    uint32_t dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;
enum { ON_HOST = 1 };

static int read_lent(Array* array, const Step* step, PyObject* object)
{
    Tensor tensor;
    if (((int (*)(PyObject*, Tensor*))step->a.integer)(object, &tensor)) return 0;
    if (tensor.device_type != ON_HOST || tensor.dtype != step->b.integer) return 0;
    if (!tensor.data || tensor.rank > MAX_RANK || (tensor.rank && !tensor.strides)) return 0;
    const Py_ssize_t itemsize = step->c.integer;
    array->view = (Py_buffer){tensor.data + tensor.byte_offset, .len = itemsize, itemsize,
                              .ndim = tensor.rank, .shape = array->shape, array->strides};
    for (int axis = 0; axis < tensor.rank; ++axis) {
        array->view.len *= array->shape[axis] = tensor.shape[axis];
        array->strides[axis] = itemsize * tensor.strides[axis];
    }
    return 1;
}

static int read_array(Array* array, const Step* step, long long narrow_span)
{
    const Py_buffer* view = &array->view;
    if (view->ndim != step->a.integer || !view->len) return 0;
    long long size = 1;
    int contiguous = 1;
    array->low = array->high = view->buf;
    for (int axis = view->ndim; axis--;) {
        const long long n = view->shape[axis], stride = view->strides[axis];
        if (n == 1) continue;
        contiguous &= stride == size * view->itemsize;
        if (!contiguous && stride % view->itemsize) return 0;
        size *= n;
        *(stride < 0 ? &array->low : &array->high) += stride * (n - 1);
    }
    array->high += view->itemsize;
    array->used = array->written = 0;
    const long long spanned = (array->high - array->low) / view->itemsize;
    const int rows = view->ndim > 1 && view->strides[view->ndim - 1] == view->itemsize;
    return (contiguous ? CONTIGUOUS : rows ? ROWS : STRIDED) == step->b.integer &&
           (size > narrow_span || spanned > narrow_span) == step->c.integer;
}

// Certainly not, if each axis steps past all that the finer ones span.
static int may_overlap_itself(const Py_buffer* view)
{
    for (int i = 0; i < view->ndim; ++i) {
        const long long stride = magnitude(view->strides[i]);
        long long reach = view->itemsize;
        for (int j = 0; j < view->ndim; ++j) {
            const long long other = magnitude(view->strides[j]);
            if (j != i && other <= stride) reach += other * (view->shape[j] - 1);
        }
        if (view->shape[i] > 1 && stride < reach) return 1;
    }
    return 0;
}

static int disjoint(const Array* arrays, int count)
{
    for (const Array* a = arrays; a < arrays + count; ++a) {
        for (const Array* b = arrays; a->written && b < arrays + count; ++b) {
            if (a != b && b->used && a->low < b->high && b->low < a->high) return 0;
        }
    }
    return 1;
}

// Whether its memory belongs to something other than an array, as a map of a file does.
static int is_lent(const Array* array, const Route* route)
{
    PyObject* owner = array->view.obj;
    while (owner && (owner = PyObject_GetAttr(owner, route->base))) {
        Py_DecRef(owner);  // the array keeps it alive
        if (owner == &_Py_NoneStruct) return 0;
        if (type_of(owner) != route->array_type) return 1;
    }
    return 1;
}

// Two maps of one file share bytes at different addresses.
static int may_alias(const Array* arrays, int count, const Route* route)
{
    for (const Array* a = arrays; a < arrays + count; ++a) {
        if (!a->written || count == 1 || !a->view.obj || !is_lent(a, route)) continue;
        for (const Array* b = arrays; b < arrays + count; ++b) {
            if (a == b || !b->used || !b->view.obj || !is_lent(b, route)) continue;
            PyObject* answer =
                PyObject_CallFunctionObjArgs(route->are_aliases, a->view.obj, b->view.obj, (void*)0);
            const int aliases = !answer || PyObject_IsTrue(answer);
            Py_DecRef(answer);
            if (aliases) return 1;
        }
    }
    return 0;
}

// Rounds a number that is in range, or not finite, to 8 or 16 bits with so many after the point.
static long long half_bits(double x, int width, int fraction)
{
    const long long bits = (Operand){.real = x}.integer, top = 1 << (width - 1), sign = bits < 0 ? top : 0;
    const long long infinity = (top - 1) >> fraction << fraction, least = 2 - (top >> (fraction + 1));
    if (!__builtin_isfinite(x)) return sign | infinity | (x != x) << (fraction - 1);
    const long long own = (bits >> 52 & 0x7FF) - 1023, exponent = own < least ? least : own;
    Operand sum = {(exponent + 52 - fraction + 1023) << 52};  // its last place is the result's
    sum.real += __builtin_fabs(x);
    return sign | (((exponent - least) << fraction) + (sum.integer & 0xFFF));
}

static Slot slot_for(const Register* source, const Step* step, const State* state)
{
    const Array* array = source->array;
    const long long detail = step->b.integer;
    switch (step->a.integer) {
    case POINTER: return (Slot){.pointer = array->view.buf};
    case FAULT: return (Slot){.pointer = state->fault};
    case SHAPE: return (Slot){array->view.shape[detail]};
    case STRIDE:
        if (array->view.shape[detail] == 1) return (Slot){0};
        return (Slot){array->view.strides[detail] / array->view.itemsize};
    }
    switch (detail) {
    case AS_BOOL: return (Slot){source->real != 0};
    case AS_E4M3FN: return (Slot){half_bits(source->real, 8, 3) | (__builtin_isfinite(source->real) ? 0 : 0x7F)};
    case AS_E5M2: return (Slot){half_bits(source->real, 8, 2)};
    case AS_FLOAT16: return (Slot){half_bits(source->real, 16, 10)};
    case AS_BFLOAT16: return (Slot){half_bits(source->real, 16, 7)};
    case AS_FLOAT32: return (Slot){.float32 = (float)source->real};
    case AS_FLOAT64: return (Slot){.float64 = source->real};
    }
    return (Slot){source->integer};
}

// Sets `*result` to what Python would give. Fails if that is an error, or is past 64 bits.
static int apply(long long operation, long long x, long long y, long long* result)
{
    switch (operation) {
    case ADD: return !__builtin_add_overflow(x, y, result);
    case MUL: return !__builtin_mul_overflow(x, y, result);
    case MIN: *result = x < y ? x : y; return 1;
    case MAX: *result = x > y ? x : y; return 1;
    case FLOOR_DIV:
        if (y == -1) return !__builtin_sub_overflow(0, x, result);
        if (y) *result = x / y - (x % y && (x < 0) != (y < 0));
        return y != 0;
    case SHL: return 0 <= y && y < 64 && !__builtin_mul_overflow(x, 1ULL << y, result);
    }
    return 0;
}

static int push_number(State* state, long long number, int undefined)
{
    state->registers[state->register_count++] = (Register){0, number, (double)number, 0, undefined};
    return 1;
}

// Takes over a new reference, or fails for a lookup that did.
static int push(State* state, PyObject* object)
{
    if (object) state->registers[state->register_count++] = (Register){object};
    return object != 0;
}

static int push_borrowed(State* state, PyObject* object)
{
    Py_IncRef(object);
    return push(state, object);
}

// The step has two functions: a quick one, and one for where that raises.
static PyObject* result_of(const Step* step, const Register* registers)
{
    PyObject* first = registers[step->source].object;
    PyObject* second = step->b.integer ? registers[step->b.integer].object : 0;
    PyObject* third = step->c.integer ? registers[step->c.integer].object : 0;
    for (int attempt = 0;; ++attempt) {
        PyObject* function = PyTuple_GetItem(step->a.object, attempt);
        PyObject* result = PyObject_CallFunctionObjArgs(function, first, second, third, (void*)0);
        if (result || attempt || !PyErr_ExceptionMatches(PyExc_Exception)) return result;
        PyErr_Clear();
    }
}

static int take(const Step* step, const Route* route, State* state)
{
    Register* source = &state->registers[step->source];
    PyObject* object = source->object;
    const Operand a = step->a, b = step->b;
    switch (step->operation) {
    case FIXED: return push_borrowed(state, a.object);
    case ITEM: return push(state, PyObject_GetItem(object, a.object));
    case ATTRIBUTE: return push(state, PyObject_GetAttr(object, a.object));
    case GLOBAL: {
        PyObject* found = PyDict_GetItemWithError(object, a.object);
        return push_borrowed(state, found ? found : PyDict_GetItemWithError(b.object, a.object));
    }
    case IS: return object == a.object;
    case ALIAS: return object == state->registers[a.integer].object;
    case SAME: return same(object, a.object);
    case TYPE: return type_of(object) == a.object;
    case LENGTH: return PyObject_Size(object) == a.integer;
    case LACKS: return PySequence_Contains(object, a.object) == 0;
    case SETTING: {
        const char* value = getenv(a.text);
        return !strcmp(value ? value : "", b.text);
    }
    case INTEGER: {
        int overflow;
        const long long n = source->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
        source->real = (double)n;
        return !overflow && a.integer <= n && n <= b.integer && (n != -1 || !PyErr_Occurred());
    }
    case LARGE: {
        PyObject* index = PyNumber_Index(object);
        const unsigned long long n = index ? PyLong_AsUnsignedLongLong(index) : 0;
        Py_DecRef(index);
        source->integer = (long long)n;
        source->real = (double)n;
        source->undefined = 1;
        return n >> 63 && !PyErr_Occurred();
    }
    case REAL: {
        const double x = source->real = PyFloat_AsDouble(object);
        return (__builtin_isfinite(x) ? a.real < x && x < b.real : step->c.integer) &&
               !PyErr_Occurred();
    }
    case TRUTH:
        source->real = source->integer = PyObject_IsTrue(object);
        return source->integer >= 0;
    case BUFFER:
        source->array = &state->arrays[state->array_count];
        if (PyObject_GetBuffer(object, &source->array->view, PyBUF_STRIDES)) return 0;
        return ++state->array_count;
    case LENT:
        source->array = &state->arrays[state->array_count];
        return read_lent(source->array, step, object) && ++state->array_count;
    case ARRAY: return read_array(source->array, step, route->narrow_span);
    case ALIGNED: return !((intptr_t)source->array->view.buf & (a.integer - 1));
    case USE:
        source->array->used = 1;
        source->array->written |= a.integer;
        return !a.integer ||
               !(source->array->view.readonly || may_overlap_itself(&source->array->view));
    case EXTENT: {
        const long long n = source->integer;
        state->extent[state->rank++] = n / a.integer;
        return n % a.integer == 0 && !__builtin_mul_overflow(n, b.integer, &source->integer) &&
               !__builtin_mul_overflow(state->count, n / a.integer, &state->count) &&
               !__builtin_mul_overflow(state->items, source->integer, &state->items);
    }
    case PASS:
        state->sources[state->slot_count] = a.integer == POINTER ? source->array : 0;
        state->slots[state->slot_count++] = slot_for(source, step, state);
        return 1;
    case NUMBER: return push_number(state, a.integer, b.integer);
    case PART: return push_number(state, slot_for(source, step, state).integer, 0);
    case APPLY: {
        const Register* other = &state->registers[b.integer];
        long long result = 0;
        const int defined = apply(a.integer, source->integer, other->integer, &result);
        return push_number(state, result, !defined || source->undefined || other->undefined);
    }
    case TEST: return (!source->undefined && source->integer >= 0) == a.integer;
    case CALL: return push(state, result_of(step, state->registers));
    }
    return 0;
}

enum { DECLINED, LAUNCHED, RAISED };

static int launch(const Route* route, const State* state)
{
    Program* program = route->program;
    const long long count = state->count;
    if (is_tiny(program, count)) {
        return run_tiny(program, state->slots, state->extent, count) ? RAISED : LAUNCHED;
    }
    Span spans[route->slots + 1];
    for (int k = 0; k < route->slots; ++k) {
        const Array* array = state->sources[k];
        spans[k] = array && array->written ? (Span){array->low, array->high} : (Span){0};
    }
    int is_private = 1;
    for (int k = 0; k < program->totals; ++k) {
        is_private &= !is_lent(state->sources[program->total[k].slot], route);
    }
    if (PyErr_Occurred()) return DECLINED;
    const int raised = polykern_launch(program, state->slots, state->extent, count, spans, is_private);
    return raised ? RAISED : LAUNCHED;
}

static int raise_fault(const Route* route, const uint32_t* fault)
{
    PyObject* words = PyBytes_FromStringAndSize((const char*)fault, route->fault_words * sizeof *fault);
    if (words) Py_DecRef(PyObject_CallFunctionObjArgs(route->raise_fault, words, (void*)0));
    Py_DecRef(words);
    return RAISED;
}

static int follow(const Route* route, PyObject* args, PyObject* kwargs)
{
    Register registers[route->registers];
    Array arrays[route->arrays + 1];
    Slot slots[route->slots + 1];
    const Array* sources[route->slots + 1];
    // Every thread may read these, so they share no line of the cache with what this one writes.
    _Alignas(128) uint32_t fault[route->fault_words + 32];
    for (int k = 0; k < route->fault_words; ++k) fault[k] = 0;
    State state = {registers, arrays, slots, sources, fault, .count = 1, .items = 1};
    push_borrowed(&state, args);
    push_borrowed(&state, kwargs);

    int outcome = DECLINED, steps = 0;
    while (steps < route->steps && take(&route->step[steps], route, &state)) ++steps;
    if (steps == route->steps && state.items <= route->max_items &&
        (state.items > route->narrow_span) == route->wide &&
        disjoint(arrays, state.array_count) == route->disjoint &&
        !may_alias(arrays, state.array_count, route)) {
        outcome = launch(route, &state);
        if (outcome == LAUNCHED && route->fault_words && fault[0]) outcome = raise_fault(route, fault);
    }
    while (state.array_count) PyBuffer_Release(&arrays[--state.array_count].view);
    while (state.register_count) Py_DecRef(registers[--state.register_count].object);
    return outcome;
}

enum { HASHED_DEPTH = 6, HASHED_ITEMS = 16 };

// Tells apart most values that need different routes. host_routes.py has `key_attributes`.
static unsigned long long hash(PyObject* object, PyObject* key_attributes, int depth)
{
    PyObject* type = type_of(object);
    PyObject* names = PyDict_GetItem(key_attributes, type);
    if (names && !PyTuple_Size(names)) return (uintptr_t)object;
    unsigned long long sum = (uintptr_t)type;
    if (!depth || !(names || PyType_GetFlags(type) & Py_TPFLAGS_TUPLE_SUBCLASS)) return sum;
    PyObject* items = names ? names : object;
    for (Py_ssize_t k = 0; k < PyTuple_Size(items) && k < HASHED_ITEMS; ++k) {
        PyObject* item = PyTuple_GetItem(items, k);
        PyObject* attribute = names ? PyObject_GetAttr(object, item) : 0;
        if (names && !attribute) PyErr_Clear();  // an empty cell
        sum = (sum + hash(attribute ? attribute : item, key_attributes, depth - 1)) * 0x9E3779B97F4A7C15;
        Py_DecRef(attribute);
    }
    return sum;
}

// The key of a call in its kernel's table of routes.
PyObject* polykern_key(PyObject* key_attributes, PyObject* args, PyObject* kwargs)
{
    unsigned long long sum = hash(args, key_attributes, HASHED_DEPTH);
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(kwargs, &position, &name, &value);) {
        sum = (sum + hash(value, key_attributes, HASHED_DEPTH - 1)) * 0x9E3779B97F4A7C15;
    }
    return PyLong_FromLong(sum >> 34);
}

// Each of `routes` is a tuple that starts with a route's bytes.
static PyObject* follow_any(PyObject* routes, PyObject* const* call)
{
    for (Py_ssize_t k = 0; routes && k < PyTuple_Size(routes); ++k) {
        const char* bytes = PyBytes_AsString(PyTuple_GetItem(PyTuple_GetItem(routes, k), 0));
        const int outcome = follow((const Route*)bytes, call[0], call[1]);
        if (outcome != DECLINED) return outcome == LAUNCHED ? PyBool_FromLong(1) : 0;
        if (PyErr_Occurred()) {
            if (!PyErr_ExceptionMatches(PyExc_Exception)) return 0;  // such as Ctrl-C
            PyErr_Clear();
        }
    }
    return PyBool_FromLong(0);
}

// follow_table(args, kwargs) -> bool, where `self` is a table of routes and `key_attributes`.
static PyObject* follow_table(PyObject* self, PyObject* const* call, Py_ssize_t count)
{
    if (count != 2) return PyBool_FromLong(0);
    PyObject* key = polykern_key(PyTuple_GetItem(self, 1), call[0], call[1]);
    if (!key) return 0;
    PyObject* routes = PyDict_GetItem(PyTuple_GetItem(self, 0), key);
    Py_IncRef(routes);  // another thread may replace them while the kernel runs
    PyObject* launched = follow_any(routes, call);
    Py_DecRef(routes);
    Py_DecRef(key);
    return launched;
}

PyObject* polykern_follower(PyObject* self)
{
    static PyMethodDef definition = {"follow", follow_table, METH_FASTCALL, 0};
    return PyCMethod_New(&definition, self, 0, 0);
}

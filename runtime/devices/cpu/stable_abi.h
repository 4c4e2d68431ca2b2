// The part of Python's stable ABI (3.11) that the launcher uses, so that it needs no Python.h.

#include <stdint.h>

typedef intptr_t Py_ssize_t;
typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

typedef struct {
    void* buf;
    PyObject* obj;
    Py_ssize_t len, itemsize;
    int readonly, ndim;
    char* format;
    Py_ssize_t *shape, *strides, *suboffsets;
    void* internal;
} Py_buffer;

typedef struct {
    const char* ml_name;
    PyObject* (*ml_meth)(PyObject* self, PyObject* const* arguments, Py_ssize_t count);
    int ml_flags;
    const char* ml_doc;
} PyMethodDef;

enum { METH_FASTCALL = 0x80, PyBUF_STRIDES = 0x18, Py_EQ = 2, Py_TPFLAGS_TUPLE_SUBCLASS = 1 << 26 };

extern PyObject *PyExc_Exception, *PyExc_RuntimeError;
extern PyObject _Py_NoneStruct;

void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
PyObject* PyBool_FromLong(long);
void PyBuffer_Release(Py_buffer*);
char* PyBytes_AsString(PyObject*);
PyObject* PyBytes_FromStringAndSize(const char*, Py_ssize_t);
PyObject* PyCMethod_New(PyMethodDef*, PyObject* self, PyObject* module, PyObject* owner);
PyObject* PyDict_GetItem(PyObject*, PyObject*);
PyObject* PyDict_GetItemWithError(PyObject*, PyObject*);
int PyDict_Next(PyObject*, Py_ssize_t* position, PyObject** key, PyObject** value);
int PyErr_CheckSignals(void);
void PyErr_Clear(void);
int PyErr_ExceptionMatches(PyObject*);
PyObject* PyErr_NoMemory(void);
PyObject* PyErr_Occurred(void);
void PyErr_SetString(PyObject* type, const char*);
void PyEval_RestoreThread(PyThreadState*);
PyThreadState* PyEval_SaveThread(void);
double PyFloat_AsDouble(PyObject*);
long long PyLong_AsLongLongAndOverflow(PyObject*, int* overflow);
unsigned long long PyLong_AsUnsignedLongLong(PyObject*);
PyObject* PyLong_FromLong(long);
PyObject* PyNumber_Index(PyObject*);
PyObject* PyObject_CallFunctionObjArgs(PyObject* function, ...);
PyObject* PyObject_GetAttr(PyObject*, PyObject*);
int PyObject_GetBuffer(PyObject*, Py_buffer*, int flags);
PyObject* PyObject_GetItem(PyObject*, PyObject*);
int PyObject_IsTrue(PyObject*);
int PyObject_RichCompareBool(PyObject*, PyObject*, int operation);
Py_ssize_t PyObject_Size(PyObject*);
PyObject* PyObject_Type(PyObject*);
int PySequence_Contains(PyObject*, PyObject*);
PyObject* PyTuple_GetItem(PyObject*, Py_ssize_t);
Py_ssize_t PyTuple_Size(PyObject*);
unsigned long PyType_GetFlags(PyObject*);

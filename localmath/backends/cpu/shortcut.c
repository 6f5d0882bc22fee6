/* Runs a law on Python's own objects, if they are like those of a call that Python has checked. Anything else is
   declined, untouched, and takes the long way, which also words the errors. runtime/cpu/shortcut.py loads this. */
#include "float_mode.h"

typedef long long i64;
typedef __PTRDIFF_TYPE__ ssize;

/* Of Python's limited API and NumPy's ABI, so that neither's headers are needed. The loader checks the layouts. */
typedef struct object {
  ssize references;
  struct object *type;
} object;

typedef struct {
  object head;
  char *data;
  int rank;
  ssize *shape, *strides;
  object *base, *dtype;
  unsigned flags;
} ndarray;

enum { FASTCALL = 0x80, EQUAL = 2, WRITABLE = 0x400 };
#define WARNS_ON_WRITE (1u << 31)

typedef struct {
  const char *name;
  object *(*function)(object *, object *const *, ssize);
  int flags;
  const char *doc;
} method;

void Py_IncRef(object *), Py_DecRef(object *), PyErr_Clear(void), PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
object *PyErr_Occurred(void), *PyLong_FromLong(long), *PyWeakref_NewRef(object *, object *);
object *PyDict_GetItem(object *, object *), *PyList_GetItem(object *, ssize), *PyTuple_GetItem(object *, ssize);
object *PyCFunction_NewEx(method *, object *, object *);
ssize PyDict_Size(object *), PyList_Size(object *);
int PyDict_Next(object *, ssize *, object **, object **), PyObject_RichCompareBool(object *, object *, int);
int PyList_Insert(object *, ssize, object *), PyList_SetSlice(object *, ssize, ssize, object *);
int PyObject_IsTrue(object *);
char *PyBytes_AsString(object *);
double PyFloat_AsDouble(object *);
i64 PyLong_AsLongLongAndOverflow(object *, int *);

/* A pattern says what a call must look like. It is all words: the head, the scalars, and then the arrays. */
typedef union {
  i64 integer;
  double real;
  float single;
} number;

typedef struct {
  object *name, *types[4];
  i64 kind, bytes;
  void *cell;
  number lowest, highest;
} scalar_pattern;

typedef struct {
  i64 position, offset, alignment;
} member_pattern;

typedef struct {
  object *name, *dtype;
  i64 written, low, high; /* the bytes that it spans, from its first element */
  i64 rank, members;
  i64 axes[]; /* the shape and the strides; then comes a member_pattern for each buffer in it */
} array_pattern;

typedef struct {
  i64 (*run)(const void *);
  const void *arguments;
  void **buffers;
  i64 *ok, *generation;
  i64 scalars, arrays;
  scalar_pattern scalar[];
} pattern;

enum { DECLINED, DONE, FAILED, MOST_KEYWORDS = 256 };

static object *ndarray_type;
static const struct {
  object head;
  ssize length;
} *lent; /* a list of the executions in the background that a call's arrays might have to wait for */

static const member_pattern *members_of(const array_pattern *a) { return (const void *)(a->axes + 2 * a->rank); }
static const array_pattern *first_array(const pattern *call) { return (const void *)(call->scalar + call->scalars); }
static const array_pattern *next_array(const array_pattern *a) { return (const void *)(members_of(a) + a->members); }

static __attribute__((noinline)) int read_real(const scalar_pattern *wanted, object *value, number *read) {
  double real = PyFloat_AsDouble(value);
  if (real == -1 && PyErr_Occurred()) return PyErr_Clear(), 0;
  if (wanted->bytes == 4) real = read->single = (float)real;
  else read->real = real;
  return wanted->lowest.real <= real && real <= wanted->highest.real;
}

static int read_scalar(const scalar_pattern *wanted, object *value, number *read) {
  int known = 0, overflow = 0;
  for (int k = 0; k < 4; ++k) known |= value && value->type == wanted->types[k];
  if (!known) return 0;
  if (wanted->kind == 'f') {
    const lm_float_mode mode = lm_enter_default_mode();
    const int fits = read_real(wanted, value, read);
    lm_restore_mode(mode);
    return fits;
  }
  read->integer = wanted->kind == 'b' ? PyObject_IsTrue(value) : PyLong_AsLongLongAndOverflow(value, &overflow);
  return !overflow && wanted->lowest.integer <= read->integer && read->integer <= wanted->highest.integer;
}

static int is_like(const array_pattern *wanted, const ndarray *array) {
  if (!array || array->head.type != ndarray_type) return 0;
  if (array->dtype != wanted->dtype) {
    const int equal = PyObject_RichCompareBool(array->dtype, wanted->dtype, EQUAL);
    if (equal != 1) return PyErr_Clear(), 0;
  }
  if (array->rank != wanted->rank) return 0;
  for (int axis = 0; axis < array->rank; ++axis)
    if (array->shape[axis] != wanted->axes[axis] || array->strides[axis] != wanted->axes[array->rank + axis]) return 0;
  if (wanted->written && (array->flags & (WRITABLE | WARNS_ON_WRITE)) != WRITABLE) return 0;
  for (const member_pattern *member = members_of(wanted); member < members_of(wanted) + wanted->members; ++member)
    if ((ssize)(array->data + member->offset) & (member->alignment - 1)) return 0;
  return 1;
}

/* Reads each keyword into `given`: a scalar's value, or an array's address. */
static int matches(const pattern *call, object *keywords, number *given) {
  if (PyDict_Size(keywords) != call->scalars + call->arrays) return 0;
  number *const addresses = given + call->scalars;
  const array_pattern *wanted = first_array(call);
  for (i64 k = 0; k < call->arrays; ++k, wanted = next_array(wanted)) {
    const ndarray *array = (const ndarray *)PyDict_GetItem(keywords, wanted->name);
    if (!is_like(wanted, array)) return 0;
    const i64 address = addresses[k].integer = (ssize)array->data;
    const array_pattern *other = first_array(call);
    for (i64 j = 0; j < k; ++j, other = next_array(other))
      if ((wanted->written || other->written) && address + wanted->low < addresses[j].integer + other->high &&
          addresses[j].integer + other->low < address + wanted->high)
        return 0;
  }
  for (i64 k = 0; k < call->scalars; ++k)
    if (!read_scalar(call->scalar + k, PyDict_GetItem(keywords, call->scalar[k].name), given + k)) return 0;
  return 1;
}

static int execute(const pattern *call, const number *given) {
  for (i64 k = 0; k < call->scalars; ++k) /* the loader has seen that the low bytes come first */
    for (i64 byte = 0; byte < call->scalar[k].bytes; ++byte)
      ((volatile char *)call->scalar[k].cell)[byte] = ((const char *)(given + k))[byte];
  const array_pattern *array = first_array(call);
  for (i64 k = 0; k < call->arrays; ++k, array = next_array(array))
    for (const member_pattern *member = members_of(array); member < members_of(array) + array->members; ++member)
      call->buffers[member->position] = (char *)(ssize)given[call->scalars + k].integer + member->offset;
  if (call->generation) ++*call->generation;
  void *const thread = PyEval_SaveThread();
  const i64 ok = call->run(call->arguments);
  PyEval_RestoreThread(thread);
  return ok ? DONE : FAILED;
}

/* run(pattern, keywords), under the plan's lock. After a failure the long way comes first, since it knows of latches. */
static object *run(object *self, object *const *arguments, ssize count) {
  (void)self, (void)count;
  const pattern *call = (const void *)PyBytes_AsString(arguments[0]);
  number given[MOST_KEYWORDS];
  const int fits = *call->ok && !lent->length && call->scalars <= MOST_KEYWORDS && matches(call, arguments[1], given);
  return PyLong_FromLong(fits ? execute(call, given) : DECLINED);
}

/* NumPy resizes no array that has a weak reference. Memory with any other owner needs more than that. */
static int pin(object *keywords, object **pins, int *count) {
  object *value;
  for (ssize position = 0; PyDict_Next(keywords, &position, 0, &value);) {
    if (value->type != ndarray_type) continue;
    for (object *base; (base = ((ndarray *)value)->base); value = base)
      if (base->type != ndarray_type) return 0;
    if (!(pins[*count] = PyWeakref_NewRef(value, 0))) return PyErr_Clear(), 0;
    ++*count;
  }
  return 1;
}

/* An entry is a tuple that starts with a pattern, which may have no `run`. To use it, take it out of `idle`. */
static object *call_first_match(object *idle, object *keywords) {
  number given[MOST_KEYWORDS];
  for (ssize k = 0; k < PyList_Size(idle); ++k) {
    object *const entry = PyList_GetItem(idle, k);
    const pattern *call = (const void *)PyBytes_AsString(PyTuple_GetItem(entry, 0));
    Py_IncRef(entry);
    /* Comparing two dtypes may let another thread run. */
    if (call->run && *call->ok && matches(call, keywords, given) && k < PyList_Size(idle) &&
        PyList_GetItem(idle, k) == entry && !PyList_SetSlice(idle, k, k + 1, 0)) {
      if (execute(call, given) == FAILED) return entry;
      PyList_Insert(idle, 0, entry);
      Py_DecRef(entry);
      return PyErr_Clear(), PyLong_FromLong(DONE);
    }
    Py_DecRef(entry);
  }
  return PyErr_Clear(), PyLong_FromLong(DECLINED);
}

/* call(idle, keywords) gives DECLINED, DONE, or the entry that has failed, which is then the caller's. */
static object *call(object *self, object *const *arguments, ssize count) {
  (void)self, (void)count;
  object *pins[MOST_KEYWORDS];
  int pinned = 0;
  const int fits = !lent->length && PyDict_Size(arguments[1]) <= MOST_KEYWORDS && pin(arguments[1], pins, &pinned);
  object *const result = fits ? call_first_match(arguments[0], arguments[1]) : PyLong_FromLong(DECLINED);
  while (pinned) Py_DecRef(pins[--pinned]);
  return result;
}

object *lm_shortcut(int which, object *ndarray, object *list) {
  static method methods[] = {{"run", run, FASTCALL, 0}, {"call", call, FASTCALL, 0}};
  ndarray_type = ndarray, lent = (const void *)list;
  return PyCFunction_NewEx(methods + which, 0, 0);
}

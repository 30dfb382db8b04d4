/*
 * A Python 3 loader for a gmond that has none. It keeps the contract of Ganglia's modpython, so
 * it runs other people's modules too: it imports each NAME.py of its folder that has an enabled
 * `module` section with language = "python", and serves the metrics that metric_init describes.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <apr_strings.h>
#include <dlfcn.h>
#include <gm_metric.h>
#include <strings.h>
#include <unistd.h>

mmodule python_module;

/* By this text, `gmond-batch install` and `uninstall` know the file as theirs. */
const char python_module_maker[] = "Written by gmond-batch install";

typedef struct {
    PyObject *function;
    int failing; /* so that a broken callback is logged once, not at every pass */
} callback;

static apr_pool_t *pool;
static apr_array_header_t *metrics;   /* of Ganglia_25metric */
static apr_array_header_t *callbacks; /* of callback, in the same order */
static apr_array_header_t *cleanups;  /* of PyObject * */

static const struct {
    const char *name, *format;
    Ganglia_value_types type;
} TYPES[] = {
    {"uint", "%u", GANGLIA_VALUE_UNSIGNED_INT}, {"int", "%d", GANGLIA_VALUE_INT},
    {"float", "%f", GANGLIA_VALUE_FLOAT},       {"double", "%f", GANGLIA_VALUE_DOUBLE},
    {"string", "%s", GANGLIA_VALUE_STRING},     {NULL},
};

/* Any other key of a descriptor is metadata. */
static const char *const OWN_KEYS[] = {
    "name",  "call_back", "time_max",    "value_type", "units",
    "slope", "format",    "description", "groups",     NULL,
};

/* Log and clear the pending exception. PyErr_Print would end gmond on a SystemExit. */
static void report(const char *subject, const char *what)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = value ? PyObject_ASCII(value) : NULL;
    const char *cause = text ? PyUnicode_AsUTF8(text) : NULL;
    err_msg("[PYTHON] %.250s: %s: %.500s", subject, what, cause ? cause : "unknown error");
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    PyErr_Clear();
}

/* The text of any object, as new bytes. */
static PyObject *as_bytes(PyObject *object)
{
    if (PyBytes_Check(object)) {
        Py_INCREF(object);
        return object;
    }
    PyObject *text = PyObject_Str(object);
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "replace") : NULL;
    Py_XDECREF(text);
    return bytes;
}

/* A lasting copy of an object's text, or of `fallback` if there is no object. */
static char *keep(PyObject *object, const char *fallback)
{
    PyObject *bytes = object && object != Py_None ? as_bytes(object) : NULL;
    char *copy = apr_pstrdup(pool, bytes ? PyBytes_AS_STRING(bytes) : fallback);
    Py_XDECREF(bytes);
    PyErr_Clear();
    return copy;
}

static char *field(PyObject *descriptor, const char *key, const char *fallback)
{
    return keep(PyDict_GetItemString(descriptor, key), fallback);
}

static void add_metadata(Ganglia_25metric *metric, PyObject *descriptor)
{
    MMETRIC_INIT_METADATA(metric, pool);
    char *rest, *groups = field(descriptor, "groups", "");
    for (char *group = apr_strtok(groups, ",", &rest); group; group = apr_strtok(NULL, ",", &rest))
        MMETRIC_ADD_METADATA(metric, MGROUP, group + strspn(group, " "));

    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(descriptor, &position, &key, &value);) {
        const char *name = keep(key, ""), *const *own = OWN_KEYS;
        while (*own && strcasecmp(*own, name))
            own++;
        if (!*own)
            MMETRIC_ADD_METADATA(metric, name, keep(value, ""));
    }
}

/* Returns 1 if the descriptor could be used. */
static int add_metric(const char *module, PyObject *descriptor)
{
    PyObject *function = NULL;
    char *name = NULL;
    if (PyDict_Check(descriptor)) {
        function = PyDict_GetItemString(descriptor, "call_back");
        name = field(descriptor, "name", NULL);
    }
    if (!name || !function || !PyCallable_Check(function)) {
        err_msg("[PYTHON] %.250s: a descriptor lacks its name or call_back", module);
        return 0;
    }
    const char *type_name = field(descriptor, "value_type", "");
    int type = 0;
    while (TYPES[type].name && strcasecmp(TYPES[type].name, type_name))
        type++;
    if (!TYPES[type].name || strlen(name) > 250) {
        err_msg("[PYTHON] %.250s: %.250s has no known value_type, or too long a name", module, name);
        return 0;
    }

    Ganglia_25metric *metric = apr_array_push(metrics);
    metric->name = name;
    metric->type = TYPES[type].type;
    metric->tmax = atoi(field(descriptor, "time_max", "60"));
    metric->units = field(descriptor, "units", "unknown");
    metric->slope = field(descriptor, "slope", "both");
    metric->fmt = field(descriptor, "format", TYPES[type].format);
    metric->desc = field(descriptor, "description", "unknown metric");
    metric->msg_size = UDP_HEADER_SIZE + MAX_G_STRING_SIZE;
    add_metadata(metric, descriptor);

    Py_INCREF(function);
    *(callback *)apr_array_push(callbacks) = (callback){function, 0};
    return 1;
}

static PyObject *params_of(cfg_t *section)
{
    PyObject *params = PyDict_New();
    for (unsigned i = 0; params && i < cfg_size(section, "param"); i++) {
        cfg_t *param = cfg_getnsec(section, "param", i);
        const char *text = cfg_getstr(param, "value");
        PyObject *value = text ? PyUnicode_DecodeFSDefault(text) : NULL;
        if (value)
            PyDict_SetItemString(params, cfg_title(param), value);
        Py_XDECREF(value);
        PyErr_Clear();
    }
    return params;
}

static void start_module(const char *name, cfg_t *section)
{
    PyObject *module = PyImport_ImportModule(name);
    if (!module) {
        report(name, "cannot be imported");
        return;
    }
    PyObject *described = PyObject_CallMethod(module, "metric_init", "(N)", params_of(section));
    if (!described) {
        report(name, "metric_init failed");
        return;
    }
    int added = 0;
    if (PyList_Check(described)) {
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(described); i++)
            added += add_metric(name, PyList_GET_ITEM(described, i));
    } else if (described != Py_None) {
        added = add_metric(name, described);
    }
    Py_DECREF(described);

    PyObject *cleanup = added ? PyObject_GetAttrString(module, "metric_cleanup") : NULL;
    if (cleanup)
        APR_ARRAY_PUSH(cleanups, PyObject *) = cleanup;
    PyErr_Clear();
}

static void start_modules(const char *folder)
{
    apr_table_t *started = apr_table_make(pool, 8);
    cfg_t *config = python_module.config_file;
    for (unsigned i = 0; i < cfg_size(config, "modules"); i++) {
        cfg_t *modules = cfg_getnsec(config, "modules", i);
        for (unsigned j = 0; j < cfg_size(modules, "module"); j++) {
            cfg_t *section = cfg_getnsec(modules, "module", j);
            const char *name = cfg_getstr(section, "name");
            const char *language = cfg_getstr(section, "language");
            if (!name || !language || strcasecmp(language, "python") ||
                !cfg_getbool(section, "enabled") || apr_table_get(started, name))
                continue;
            apr_table_set(started, name, "");
            if (access(apr_psprintf(pool, "%s/%s.py", folder, name), F_OK) == 0)
                start_module(name, section);
            else
                err_msg("[PYTHON] %.250s.py is not in %.500s", name, folder);
        }
    }
}

static PyObject *debug_level(PyObject *self, PyObject *unused)
{
    return PyLong_FromLong(get_debug_msg_level());
}

static PyObject *make_helper(void)
{
    static PyMethodDef functions[] = {
        {"get_debug_msg_level", debug_level, METH_NOARGS, "gmond's debug level"},
        {NULL},
    };
    static PyModuleDef helper = {PyModuleDef_HEAD_INIT, "ganglia", NULL, -1, functions};
    return PyModule_Create(&helper);
}

static int start_python(const char *folder)
{
    /* Extension modules look for Python's symbols among the global ones. */
    Dl_info library;
    if (dladdr(Py_None, &library))
        dlopen(library.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
    PyImport_AppendInittab("ganglia", make_helper);

    PyPreConfig early;
    PyPreConfig_InitPythonConfig(&early);
    early.configure_locale = 0; /* A locale could make gmond print 0,5. */
    early.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&early);

    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = 0;
    config.configure_c_stdio = 0;
    config.buffered_stdio = 0;
    config.write_bytecode = 0;
    /* Otherwise the first python3 on PATH would decide where the standard library is. */
    if (!PyStatus_Exception(status))
        status = PyConfig_SetBytesString(&config, &config.program_name, PYTHON_PROGRAM);
    if (!PyStatus_Exception(status))
        status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) {
        err_msg("[PYTHON] cannot start: %s", status.err_msg ? status.err_msg : "unknown error");
        return 0;
    }
    PyObject *entry = PyUnicode_DecodeFSDefault(folder);
    if (!entry || PyList_Append(PySys_GetObject("path"), entry))
        report(folder, "cannot be added to sys.path");
    Py_XDECREF(entry);
    return 1;
}

static int init(apr_pool_t *parent)
{
    apr_pool_create(&pool, parent);
    metrics = apr_array_make(pool, 64, sizeof(Ganglia_25metric));
    callbacks = apr_array_make(pool, 64, sizeof(callback));
    cleanups = apr_array_make(pool, 8, sizeof(PyObject *));

    const char *folder = python_module.module_params;
    if (!folder || access(folder, R_OK | X_OK)) {
        err_msg("[PYTHON] `params` must name the modules' folder: %.500s", folder ? folder : "");
    } else if (start_python(folder)) {
        start_modules(folder);
        PyEval_SaveThread(); /* The modules' threads run only while we do not hold the GIL. */
    }
    apr_array_push(metrics); /* The list ends with an empty entry. */
    python_module.metrics_info = (Ganglia_25metric *)metrics->elts;
    return 0;
}

/* Store a callback's result, or leave an exception pending. */
static void convert(PyObject *result, Ganglia_value_types type, g_val_t *value)
{
    if (result == Py_None) {
        PyErr_SetString(PyExc_TypeError, "it returned None");
    } else if (type == GANGLIA_VALUE_STRING) {
        PyObject *bytes = as_bytes(result);
        if (bytes)
            apr_cpystrn(value->str, PyBytes_AS_STRING(bytes), sizeof value->str);
        Py_XDECREF(bytes);
    } else if (type == GANGLIA_VALUE_FLOAT || type == GANGLIA_VALUE_DOUBLE) {
        PyObject *number = PyNumber_Float(result);
        if (number && type == GANGLIA_VALUE_FLOAT)
            value->f = PyFloat_AS_DOUBLE(number);
        else if (number)
            value->d = PyFloat_AS_DOUBLE(number);
        Py_XDECREF(number);
    } else {
        PyObject *number = PyNumber_Long(result);
        if (number)
            value->uint32 = PyLong_AsUnsignedLongMask(number);
        Py_XDECREF(number);
    }
}

static g_val_t handle(int index)
{
    const Ganglia_25metric *metric = &python_module.metrics_info[index];
    callback *entry = &APR_ARRAY_IDX(callbacks, index, callback);
    g_val_t value;
    memset(&value, 0, sizeof value);

    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(entry->function, "s", metric->name);
    if (result)
        convert(result, metric->type, &value);
    Py_XDECREF(result);
    int failed = PyErr_Occurred() != NULL;
    if (failed && !entry->failing)
        report(metric->name, "call_back failed");
    entry->failing = failed;
    PyErr_Clear();
    PyGILState_Release(gil);
    return value;
}

/* Python is not finalized: gmond 3.7.2 crashes on its way out if this takes any time. */
static void cleanup(void)
{
    if (!cleanups || apr_is_empty_array(cleanups))
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    for (PyObject **function; (function = apr_array_pop(cleanups));) {
        PyObject *result = PyObject_CallObject(*function, NULL);
        if (!result)
            report("metric_cleanup", "failed");
        Py_XDECREF(result);
    }
    PyGILState_Release(gil);
}

mmodule python_module = {STD_MMODULE_STUFF, init, cleanup, NULL, handle};

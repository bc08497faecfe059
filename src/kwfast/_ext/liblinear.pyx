"""Calls liblinear's C library on dense arrays. Its Python wrapper would convert them one value at a time."""

import numpy as np

from libc.stdlib cimport free, malloc

# liblinear shuffles with rand(). It gets a fixed seed, and afterwards the host program's sequence carries on.
cdef extern from * nogil:
    """
    #ifdef __GLIBC__  /* rand() draws from random()'s state, which can be swapped for a private one. */
    static int private_state[32];
    static char *host_state;
    static void borrow_rand(void) { host_state = initstate(1, (char *)private_state, sizeof private_state); }
    static void return_rand(void) { setstate(host_state); }
    #else  /* Reseed from the host's next number. The factor undoes that draw in a Park-Miller generator (macOS). */
    static unsigned host_seed;
    static void borrow_rand(void) { host_seed = rand() * 1407677000ULL % 2147483647; srand(1); }
    static void return_rand(void) { srand(host_seed); }
    #endif
    """
    void borrow_rand()
    void return_rand()

# The structures of linear.h in liblinear 2.50.
cdef struct Node:
    int index
    double value

cdef struct Problem:
    int rows
    int columns
    const double *labels
    Node **features
    double bias

cdef struct Parameters:
    int solver
    double tolerance
    double C
    int weight_count
    int *weight_labels
    double *weights
    double p
    double nu
    double *start
    int regularise_bias
    char recompute_normal

ctypedef void *(*Train)(const Problem *, const Parameters *) noexcept nogil
ctypedef double (*Coefficient)(const void *, int, int) noexcept nogil
ctypedef void (*Destroy)(void **) noexcept nogil
ctypedef void (*SetPrinter)(void (*)(const char *) noexcept nogil) noexcept nogil


cdef void discard(const char *message) noexcept nogil:
    pass


def train(functions, lock, const double[:, :] features, const double[::1] labels, int solver,
          double positive_cost, double negative_cost, double tolerance):
    """The normal (F,) that `solver` finds for `features` (T, F) and `labels` (T,) of +1 and -1, with no bias.

    `functions` holds the addresses of train, get_decfun_coef, free_and_destroy_model and set_print_string_function.
    `lock` is held while liblinear runs.
    """
    cdef Train run = <Train><size_t>functions[0]
    cdef Coefficient coefficient = <Coefficient><size_t>functions[1]
    cdef Destroy destroy = <Destroy><size_t>functions[2]
    cdef SetPrinter set_printer = <SetPrinter><size_t>functions[3]
    cdef Py_ssize_t rows = features.shape[0], columns = features.shape[1], i, j
    normal = np.empty(columns)
    cdef double[::1] out = normal
    cdef int[2] classes = [1, -1]
    cdef double[2] costs = [positive_cost, negative_cost]
    cdef Parameters parameters = Parameters(solver, tolerance, 1, 2, &classes[0], &costs[0], 0, 0, NULL, 1, 0)
    cdef Problem problem = Problem(rows, columns, &labels[0], NULL, -1)
    cdef Node *nodes = <Node *>malloc(rows * (columns + 1) * sizeof(Node))
    cdef Node *node = nodes
    cdef void *model
    problem.features = <Node **>malloc(rows * sizeof(Node *))
    try:
        if nodes == NULL or problem.features == NULL:
            raise MemoryError
        with nogil:
            for i in range(rows):
                problem.features[i] = node
                for j in range(columns):
                    if features[i, j] != 0:
                        node[0] = Node(j + 1, features[i, j])
                        node += 1
                node.index = -1
                node += 1
        with lock, nogil:
            set_printer(discard)
            borrow_rand()
            model = run(&problem, &parameters)
            return_rand()
            for j in range(columns):
                out[j] = coefficient(model, j + 1, 0)  # with these labels, liblinear always puts +1 first
            destroy(&model)
    finally:
        free(nodes)
        free(problem.features)
    return normal

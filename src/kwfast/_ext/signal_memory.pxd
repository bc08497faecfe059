from kwfast._ext.simd cimport KW_MOST_LANES


cdef inline aligned_floats(Py_ssize_t size):
    """An uninitialised float32 array that starts on a cache line and has a vector to spare after its end."""
    import numpy as np

    spare = np.empty(size + 2 * KW_MOST_LANES, np.float32)
    cdef float[::1] view = spare
    cdef Py_ssize_t skipped = -<size_t>&view[0] % 64 // sizeof(float)
    return spare[skipped:skipped + size]

"""What the processor and the OpenMP runtime offer."""

from kwfast._ext.simd cimport kw_instruction_set

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define KW_HAS_OPENMP 1
    #else
    #define KW_HAS_OPENMP 0
    #endif

    /* A forked child would wait for threads that were not copied. LLVM's runtime has a fork handler of its own,
       but importing scikit-learn turns it off, and only a hard pause ends its threads. */
    static void kw_dismiss_threads(void) {
    #if defined(KMP_VERSION_MAJOR)
        omp_pause_resource_all(omp_pause_hard);
    #elif defined(_OPENMP)
        omp_pause_resource_all(omp_pause_soft);
    #endif
    }
    """
    bint KW_HAS_OPENMP
    void kw_dismiss_threads()


def instruction_set():
    return kw_instruction_set()


def has_openmp():
    return KW_HAS_OPENMP


def dismiss_threads():
    """End the calling thread's idle OpenMP team. The next kernel starts a new one."""
    kw_dismiss_threads()

cdef extern from "simd.h" nogil:
    enum: KW_MOST_LANES
    int kw_instruction_set()

"""Splits lines into fields: HTK's `name=value`, and the columns of a CTM. Either file can hold millions of lines."""

from libc.math cimport NAN, isfinite, pow
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp

import numpy as np

cdef double[23] POWERS_OF_TEN = [float(10**exponent) for exponent in range(23)]  # all that a double holds exactly


class FieldError(ValueError):
    """Its arguments are the cause, and the offset in the text where the field starts."""


cdef inline bint is_blank(char letter) noexcept nogil:
    return <unsigned char>letter <= c' '


cdef inline bint is_digit(char letter) noexcept nogil:
    return c'0' <= letter <= c'9'


cdef inline const char* value_end(const char* value) noexcept nogil:
    """A value that opens with a quote runs to the matching one. Without one it is a plain word, such as 'em."""
    cdef const char* at = value
    if value[0] == c'"' or value[0] == c"'":
        at += 1
        while at[0] and at[0] != c'\n' and at[0] != value[0]:
            at += 2 if at[0] == c'\\' and not is_blank(at[1]) else 1
        if at[0] == value[0] and is_blank(at[1]):
            return at + 1
        at = value
    while not is_blank(at[0]):
        at += 1
    return at


cdef inline double decimal(const char* at, const char* end, char point=c'.') noexcept nogil:
    """The number spelled between two pointers, or NaN. Unlike strtod, this ignores the locale."""
    cdef double digits = 0, exponent = 0, sign = -1 if at[0] == c'-' else 1, exponent_sign
    cdef Py_ssize_t count = 0, decimals = 0
    at += at[0] == c'-' or at[0] == c'+'
    while is_digit(at[0]):
        digits, at, count = 10 * digits + (at[0] - c'0'), at + 1, count + 1
    at += at[0] == point
    while is_digit(at[0]):
        digits, at, decimals = 10 * digits + (at[0] - c'0'), at + 1, decimals + 1
    if at[0] == c'e' or at[0] == c'E':
        exponent_sign = -1 if at[1] == c'-' else 1
        at += 1 + (at[1] == c'-' or at[1] == c'+')
        if not is_digit(at[0]):
            return NAN
        while is_digit(at[0]):
            exponent, at = 10 * exponent + exponent_sign * (at[0] - c'0'), at + 1
    if at != end or count + decimals == 0:
        return NAN
    exponent -= decimals
    return sign * digits / POWERS_OF_TEN[<int>-exponent] if -23 < exponent <= 0 else sign * digits * pow(10, exponent)


def read_fields(bytes text, spellings, Py_ssize_t max_rows):
    """One row for each line that is neither blank nor a `#` comment, as far as `max_rows`.

    `spellings` gives each column's names, which are known by their last 8 bytes; other names are passed over. The
    first column holds words and the rest numbers. Returns the (columns, rows) table, with NaN for absent fields and an
    index in place of each word; the distinct words, as written; and each row's line number, from 1.
    """
    cdef const uint64_t[::1] names = np.array(
        [int.from_bytes(each.encode(), "big") & 0xFFFFFFFFFFFFFFFF for group in spellings for each in group], np.uint64
    )
    cdef const Py_ssize_t[::1] columns = np.repeat(np.arange(len(spellings)), [len(group) for group in spellings])
    cdef double[:, ::1] table = np.full((len(spellings), max_rows), np.nan)
    cdef Py_ssize_t[::1] lines = np.empty(max_rows, np.intp)
    cdef const char* first = text  # bytes end in a zero, which stops every scan
    cdef const char* at = first
    cdef const char* field
    cdef const char* value
    cdef Py_ssize_t rows = 0, line = 1, row, known
    cdef uint64_t name
    with nogil:
        while at[0]:
            if is_blank(at[0]):
                line += at[0] == c'\n'
                at += 1
                continue
            if at[0] == c'#':
                while at[0] and at[0] != c'\n':
                    at += 1
                continue
            if rows == 0 or lines[rows - 1] != line:
                if rows == max_rows:
                    break
                lines[rows] = line
                rows += 1
            field, name = at, 0
            while at[0] != c'=' and not is_blank(at[0]):
                name, at = name << 8 | <unsigned char>at[0], at + 1
            if at[0] != c'=':
                raise FieldError("is not a name=value field", field - first)
            value = at + 1
            at = value_end(value)
            for known in range(names.shape[0]):
                if names[known] == name:
                    table[columns[known], rows - 1] = decimal(value, at) if columns[known] else value - first
                    if not isfinite(table[columns[known], rows - 1]):
                        raise FieldError("does not hold a finite number", field - first)
                    break

    cdef dict words = {}
    for row in range(rows):
        if isfinite(table[0, row]):
            value = first + <Py_ssize_t>table[0, row]
            table[0, row] = words.setdefault(value[:value_end(value) - value], len(words))
    return np.asarray(table)[:, :rows], list(words), np.asarray(lines)[:rows]


def read_columns(bytes text, bytes kinds, bytes point, Py_ssize_t max_rows):
    """The first blank-separated fields of each line that has any, as far as `max_rows`.

    `kinds` has a letter for each column: `w` for words, `n` for numbers with the decimal mark `point`, `-` for one to
    pass over. Returns (columns, rows) indices into each column's distinct words; those words, which start with "" for
    an absent field or a finite number; the (columns of kind `n`, rows) numbers, NaN where there is none; and each
    row's line, from 1.
    """
    cdef Py_ssize_t fields = len(kinds), width = fields - kinds.count(b"-"), rows = 0, line = 1, place, column, numeric
    cdef int32_t[:, ::1] codes = np.zeros((width, max_rows), np.int32)
    cdef double[:, ::1] numbers = np.full((kinds.count(b"n"), max_rows), np.nan)
    cdef int32_t[::1] lines = np.empty(max_rows, np.int32)
    cdef list words = [{b"": 0} for _ in range(width)], above = [b""] * width
    cdef int32_t[::1] code_above = np.zeros(width, np.int32)
    cdef const char* kind = kinds
    cdef const char* at = text  # bytes end in a zero, which stops every scan
    cdef const char* field
    cdef char mark = point[0]
    cdef double number
    cdef bytes word
    cdef dict known
    while at[0] and rows < max_rows:
        if is_blank(at[0]):
            line += at[0] == c'\n'
            at += 1
            continue
        numeric, column = 0, -1
        for place in range(fields):
            while at[0] and at[0] != c'\n' and is_blank(at[0]):
                at += 1
            field = at
            while not is_blank(at[0]):
                at += 1
            if at == field:
                break
            if kind[place] == c'-':
                continue
            column += 1
            if kind[place] == c'n':
                number, numeric = decimal(field, at, mark), numeric + 1
                if isfinite(number):
                    numbers[numeric - 1, rows] = number
                    continue
            word = above[column]
            if len(word) != at - field or memcmp(<const char*>word, field, at - field):  # most repeat the line above
                word, known = field[:at - field], words[column]
                above[column], code_above[column] = word, known.setdefault(word, len(known))
            codes[column, rows] = code_above[column]
        lines[rows] = line
        rows += 1
        while at[0] and at[0] != c'\n':
            at += 1
    distinct = [[word.decode() for word in known] for known in words]
    return np.asarray(codes)[:, :rows], distinct, np.asarray(numbers)[:, :rows], np.asarray(lines)[:rows]

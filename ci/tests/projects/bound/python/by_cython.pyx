cdef extern from "core.h":
    int count "next_count"()


def next_count():
    return count()

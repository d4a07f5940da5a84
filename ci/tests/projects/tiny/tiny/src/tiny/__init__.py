import libtiny

library = libtiny.load_library()


def smoke(*, gpu):
    assert library.tiny_answer() == 42

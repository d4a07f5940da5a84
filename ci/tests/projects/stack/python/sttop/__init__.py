import libsttop

library = libsttop.load_library()

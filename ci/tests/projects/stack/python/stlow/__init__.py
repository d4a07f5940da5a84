import libstlow

library = libstlow.load_library()

#include "quirky.h"

int quirky_base(void) { return 21; }

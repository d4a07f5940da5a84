#include "quirky.h"

int quirky_answer(void) { return 2 * quirky_base(); }

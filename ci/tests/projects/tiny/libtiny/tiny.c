#include "tiny.h"

int tiny_answer(void) { return 42; }

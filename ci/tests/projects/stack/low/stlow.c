#include "stlow.h"

static int state = 1;

int stlow_get(void) { return state; }
void stlow_set(int value) { state = value; }

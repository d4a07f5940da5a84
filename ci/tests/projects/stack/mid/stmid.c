#include "stmid.h"

int stmid_get(void) { return STUNITS_TEN + stlow_get(); }

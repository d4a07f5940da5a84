#include "sttop.h"

int sttop_get(void) { return 100 + stmid_get(); }

#include <stmid.h>

int sttop_get(void);

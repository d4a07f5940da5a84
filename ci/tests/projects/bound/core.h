#pragma once

// One more with each call, so that a second copy of the library would show.
int next_count();

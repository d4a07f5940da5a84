int mature_answer(void) { return ANSWER; }

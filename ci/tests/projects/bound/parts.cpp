int first_count() { return 42; }

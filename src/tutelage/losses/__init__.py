"""Terms that can join any learner, one a module."""

"""The Brian2 engine, in C++ standalone mode."""

"""The loan workload written for other engines. Each module has `session(folder)`."""

"""Running a group on one thread: its body is split at barriers into loops over work-items."""

"""What is written once in the kernel language, and compiled like a user's helper."""

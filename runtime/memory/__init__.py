"""Memory on devices, views and copies of it, and other libraries' arrays."""

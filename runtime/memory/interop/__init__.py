"""Sharing arrays with other libraries, through DLPack and `__cuda_array_interface__`."""

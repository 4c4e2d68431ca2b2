"""How a pack of lanes reads and writes memory. `places` says where, and `moves` writes the code."""

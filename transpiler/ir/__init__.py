"""The intermediate representation: nodes, types, operations, and walking and checking them."""

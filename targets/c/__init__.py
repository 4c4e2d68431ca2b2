"""The printer that every language of the C family shares. A `Dialect` holds what differs."""

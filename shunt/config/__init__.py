"""The config file: its tables, its validation and the route table it resolves to."""

"""The commands, one module for each subject. Each parses its flags, calls the core and prints the result."""

"""One module per subcommand. Each parses its options, calls the library and prints the result."""

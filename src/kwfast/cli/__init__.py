"""The command line: parses arguments, calls the API, prints."""

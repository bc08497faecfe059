"""Word times from a speech recogniser."""

"""The layouts that `kwfast prepare` takes, each read into a draft of a corpus."""

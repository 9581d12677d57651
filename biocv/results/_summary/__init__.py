"""The text and JSON summaries of results."""

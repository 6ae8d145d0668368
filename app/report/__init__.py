"""The HTML report: one file that needs neither GemAtlas nor a network."""

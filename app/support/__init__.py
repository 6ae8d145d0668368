"""Code that the command line, the window and the report share."""

"""Pictures of an atlas. The window shows them, and `render` writes them to files."""

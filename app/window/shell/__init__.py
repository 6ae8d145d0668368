"""The frame around the pages: the sidebar, the panes, the menus and the help."""

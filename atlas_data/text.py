"""Text that came out of an atlas file, made fit to stand in one line of a terminal or a config."""


def one_line(text: object) -> str:
    """Line breaks and control characters become spaces."""
    return "".join(character if character.isprintable() else " " for character in str(text))

from docs.generate_command_line import PAGE, current_page


def test_the_reference_lists_the_commands_as_they_are():
    assert PAGE.read_text("utf-8") == current_page(), "Run: python docs/generate_command_line.py"

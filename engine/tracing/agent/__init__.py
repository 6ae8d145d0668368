"""The code that runs inside the traced program.

This folder goes on that program's PYTHONPATH. Its Python need not have GemAtlas or NumPy, and may be as old
as 3.9, so the code here imports only the standard library.
"""

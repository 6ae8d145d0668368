"""The library operators of the traced study. resources/operators has the program that launches them."""

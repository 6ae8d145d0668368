"""The accuracy study, which compares the simulator's cycles with the card's."""

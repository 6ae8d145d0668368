"""A study: how closely the simulator, configured from an atlas, matches the card's cycles."""

"""Probes a card in another machine, through the user's own OpenSSH client."""

"""What `gematlas verify` asks of a device: each check tests one of an atlas's predictions afresh."""

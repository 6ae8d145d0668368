"""What `gematlas trace --instructions` adds to a launch, and each warp's instructions as recovered from it."""

"""What `gematlas trace --instructions` adds to a launch, and the paths that are recovered from it."""

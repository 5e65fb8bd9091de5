"""Where the user's named data meet the likelihood's bare arrays."""

"""The results classes, which label what the inner layers compute."""

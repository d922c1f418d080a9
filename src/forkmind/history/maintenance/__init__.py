"""Looking after a store: removing history, backing it up and verifying it."""

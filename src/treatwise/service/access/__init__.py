"""Who may call the service, and within what limits."""

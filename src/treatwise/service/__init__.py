"""The service: a clinician's page, an HTTP API and CDS Hooks, over one model and one study."""

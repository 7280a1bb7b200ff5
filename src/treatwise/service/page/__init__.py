"""The clinician's page: server templates, with no script and no outside asset."""

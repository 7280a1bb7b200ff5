"""The history encoder: what was recorded before a moment, as a row of inputs."""

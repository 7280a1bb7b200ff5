"""What helps a clinician check a prediction: reasons, similar patients and unfamiliar inputs."""

"""The models that predict a choice from a row of inputs."""

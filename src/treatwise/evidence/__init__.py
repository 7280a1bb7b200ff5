"""How far each answer can be trusted, judged on patients that the model never saw."""

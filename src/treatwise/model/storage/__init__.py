"""The model file: its container, the schema of each part, and the migrations from earlier formats."""

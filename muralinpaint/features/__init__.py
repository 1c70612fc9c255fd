"""What is computed from a picture without learning."""

"""What a term may use: R's operators and functions, and the transforms that learn from the training rows."""

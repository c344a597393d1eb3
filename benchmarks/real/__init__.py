"""What a user would measure, on real data. Each set is a population, and its plain fit is the truth."""

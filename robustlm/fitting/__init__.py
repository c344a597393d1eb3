"""One design, a method and its inference, on arrays. Comparisons and cross-validation refit through here."""

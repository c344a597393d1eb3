"""One table model, its renderers, and plots. It takes labelled numbers and computes no statistics."""

"""Computing machinery that makes no statistical decision: rows, matrices, threads and roots."""

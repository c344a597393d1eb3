"""Any table as clean columns: types, missing rows, weights, labels and partitions."""

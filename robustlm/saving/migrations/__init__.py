"""Each module here turns a saved model of one format into the next format."""

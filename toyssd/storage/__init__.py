"""The files of a run: its directory, the model file and the checkpoint."""

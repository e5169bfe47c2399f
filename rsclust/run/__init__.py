"""The runner: tasks, executors, outputs and the folder of a batch."""

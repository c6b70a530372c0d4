"""The study file: its model, its checks and the grid of runs that it describes."""

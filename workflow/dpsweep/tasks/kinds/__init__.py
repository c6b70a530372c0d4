"""One module for each kind of task, with all that is particular to it. The registry finds it by its name."""

study: demo # a study file, or the name of a shipped study
target: 0.85

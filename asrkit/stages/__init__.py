"""One module a stage. With experiment.py, the only code that knows the layout of an experiment."""

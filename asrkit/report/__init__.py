"""The report: what a model did, as plots and as one HTML page."""

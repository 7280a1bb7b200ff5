"""The report: one offline page, with its figures as JSON and its tables as CSV."""

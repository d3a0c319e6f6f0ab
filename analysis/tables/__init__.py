"""From DataFrames to the files that go into a spreadsheet or a paper."""

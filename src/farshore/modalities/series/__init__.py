"""Time series: recordings with time down the rows and a channel in each column."""

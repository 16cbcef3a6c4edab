"""Science modules and filters for Fink, and for any Spark job on its tables of alerts."""

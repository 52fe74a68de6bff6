"""The command line, papermill and the report. Nothing else imports this package."""

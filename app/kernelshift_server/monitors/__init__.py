"""Monitors watch live rows for shift, raise alarms and start retraining."""

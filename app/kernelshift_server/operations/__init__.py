"""What an operator watches: health checks, metrics and logs."""

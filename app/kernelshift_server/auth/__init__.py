"""API keys, their scopes, and who may call without one."""

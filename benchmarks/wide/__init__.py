"""Every method, diagnostic and file format through each interface, beside its fastest peer."""

"""Many runs under one protocol, and their table."""

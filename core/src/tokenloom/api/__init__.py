"""What a plugin sees. It imports no other folder of core."""

"""Real tools and stand-in upstreams for the tests that need a container engine."""

"""The Locust side. Importing Locust patches the standard library, so the harness never does."""

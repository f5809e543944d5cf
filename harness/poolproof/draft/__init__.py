"""A first config, drafted from a project's source, OpenAPI document or recorded traffic.

The project's code is read and never run.
"""

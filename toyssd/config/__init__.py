"""Run settings: the schema, the resolved form, loading, and the properties of backbones and losses."""

"""The MXNet backend: symbolic graphs, graph rewrites, devices and the inference engine."""

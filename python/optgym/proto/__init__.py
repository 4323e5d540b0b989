"""gRPC stubs for optgym's server, generated from `proto/schema` by `scripts/generate-stubs`.

They need the extra `[grpc]`. The rest of optgym does not use them.
"""

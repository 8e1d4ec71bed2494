"""MSCCL XML, as MSCCL, its Azure fork and RCCL load it."""

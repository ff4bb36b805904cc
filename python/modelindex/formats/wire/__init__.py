"""Encodings that several formats share: protobuf, flatbuffers and HDF5."""

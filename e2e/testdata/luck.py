"""A reward that differs within a group, even if the model is random."""

import zlib


def luck(episode):
    return zlib.crc32(repr(episode["steps"]).encode()) / 2**32

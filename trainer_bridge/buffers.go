package trainer_bridge

import (
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	messageHeader                  = 2
	batchBuffers, batchCompression = 2, 3
	bufferSize                     = 16

	// trustedSize is the most that is allocated on a packed buffer's word alone.
	trustedSize = 16 << 20
	// maxWindow is that of zstd's highest level.
	maxWindow = 128 << 20
	lz4Ratio  = 255
)

// checkBuffers panics if a packed buffer claims a large size that its bytes do not
// unpack to. Arrow would allocate all of it first.
func checkBuffers(message table, body *io.SectionReader) {
	batch := message.at(message.field(messageHeader))
	if batch.field(batchCompression) == 0 {
		return
	}
	pos, n := batch.vector(batchBuffers, bufferSize)
	for i := range n {
		raw := batch.Bytes[int(pos)+i*bufferSize:]
		offset, length := int64(le.Uint64(raw)), int64(le.Uint64(raw[8:]))
		if offset < 0 || length < 0 || length > body.Size()-offset {
			panic("a column lies outside its record batch")
		}
		start, err := readAt(body, offset, min(length, 8+zstd.HeaderMaxSize))
		if err != nil || length < 8 || int64(le.Uint64(start)) < 0 {
			continue // empty, stored as it is, or for Arrow to refuse
		}
		claimed := int64(le.Uint64(start))
		var frame zstd.Header
		isZstd := frame.Decode(start[8:]) == nil
		switch {
		case frame.WindowSize > maxWindow, frame.FrameContentSize > uint64(claimed),
			claimed > maxBuffer,
			claimed > trustedSize && !isZstd && claimed > lz4Ratio*length,
			claimed > trustedSize && isZstd && !unpacksTo(io.NewSectionReader(body, offset+8, length-8), claimed):
			panic("a column claims more than it holds")
		}
	}
}

func unpacksTo(packed io.Reader, size int64) bool {
	z, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return false
	}
	defer z.Close()
	_, err = io.CopyN(io.Discard, z, size)
	return err == nil
}

package gitmeta

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"io"
	"io/fs"
	"slices"
	"sort"
)

const (
	// maxObject bounds a blob, and each base and delta on the way to it.
	maxObject = 32 << 20
	// maxWork bounds the bytes that one lookup makes. Each step counts for at least stepCost, which ends loops.
	maxWork  = 256 << 20
	stepCost = 32 << 10
)

// The kinds of packed object that matter here.
const (
	packedCommit = 1
	packedTree   = 2
	packedBlob   = 3
	offsetDelta  = 6
	idDelta      = 7
)

func readPacked(root Root, name string, id ID, limit int64, work *int64) ([]byte, error) {
	index, err := openRegular(root, name+".idx")
	if err != nil {
		return nil, err
	}
	defer index.Close()
	offset, err := findInPack(index, id)
	if err != nil {
		return nil, err
	}
	data, err := openRegular(root, name+".pack")
	if err != nil {
		return nil, err
	}
	defer data.Close()
	content, err := (&pack{index, data, len(id), work}).blob(offset)
	if err == nil && int64(len(content)) > limit {
		return nil, ErrTooLarge
	}
	return content, err
}

// findInPack searches a version 2 pack index where it lies, with a few small reads.
func findInPack(index io.ReaderAt, id ID) (offset int64, err error) {
	read := func(at int64, size int) []byte {
		buffer := make([]byte, size)
		if _, readErr := index.ReadAt(buffer, at); readErr != nil {
			err = errCorrupt
		}
		return buffer
	}
	const names = 8 + 256*4
	head := read(0, names)
	if string(head[:8]) != "\xfftOc\x00\x00\x00\x02" {
		return 0, errCorrupt
	}
	upTo := func(firstByte int) int64 {
		if firstByte < 0 {
			return 0
		}
		return int64(binary.BigEndian.Uint32(head[8+4*firstByte:]))
	}
	low, high, count, size := upTo(int(id[0])-1), upTo(int(id[0])), upTo(255), int64(len(id))
	nameAt := func(i int64) ID { return ID(read(names+i*size, len(id))) }
	i := low + int64(sort.Search(int(high-low), func(i int) bool { return nameAt(low+int64(i)) >= id }))
	if i >= high || nameAt(i) != id {
		return 0, fs.ErrNotExist
	}
	offsets := names + count*(size+4)
	offset = int64(binary.BigEndian.Uint32(read(offsets+4*i, 4)))
	if large := int64(1 << 31); offset >= large {
		offset = int64(binary.BigEndian.Uint64(read(offsets+4*count+8*(offset-large), 8)))
	}
	return offset, err
}

type pack struct {
	index, data io.ReaderAt
	idSize      int
	work        *int64
}

func (p *pack) spend(size int64) bool {
	*p.work -= max(size, stepCost)
	return *p.work >= 0
}

// A packedObject is the place and size of an object's compressed bytes.
type packedObject struct{ at, size int64 }

// blob follows a chain of deltas to its base, and then applies them, holding one at a time.
func (p *pack) blob(offset int64) ([]byte, error) {
	var chain []packedObject
	for isDelta := true; isDelta; {
		object, base, err := p.header(offset)
		if err != nil {
			return nil, err
		}
		if !p.spend(object.size) {
			return nil, ErrTooLarge
		}
		chain, offset, isDelta = append(chain, object), base, base != 0
	}
	var content []byte
	for i, object := range slices.Backward(chain) {
		stream, err := zlib.NewReader(bufio.NewReader(io.NewSectionReader(p.data, object.at, maxDeflated(object.size))))
		if err != nil {
			return nil, errCorrupt
		}
		data, err := readExactly(stream, object.size, maxObject)
		if err == nil && i < len(chain)-1 {
			data, err = p.applyDelta(content, data)
		}
		if err != nil {
			return nil, err
		}
		content = data
	}
	return content, nil
}

// header reads what precedes an object's bytes. For a delta, base is the offset of what it applies to.
func (p *pack) header(offset int64) (object packedObject, base int64, err error) {
	buffer := make([]byte, 64)
	if n, _ := p.data.ReadAt(buffer, offset); n == 0 {
		return object, 0, errCorrupt
	}
	size, rest := uint64(buffer[0]&15), buffer[1:]
	if buffer[0]&0x80 != 0 {
		high, n := binary.Uvarint(rest)
		if n <= 0 || high > maxObject {
			return object, 0, ErrTooLarge
		}
		size, rest = size|high<<4, rest[n:]
	}
	switch kind := buffer[0] >> 4 & 7; kind {
	case packedCommit, packedTree, packedBlob: // the check against the id tells them apart
		return packedObject{offset + int64(len(buffer)-len(rest)), int64(size)}, 0, nil
	case offsetDelta:
		distance, n := offsetVarint(rest)
		base, rest = offset-distance, rest[n:]
	case idDelta:
		base, _ = findInPack(p.index, ID(rest[:p.idSize]))
		rest = rest[p.idSize:]
	}
	if base <= 0 || base == offset {
		return object, 0, errCorrupt
	}
	return packedObject{offset + int64(len(buffer)-len(rest)), int64(size)}, base, nil
}

// offsetVarint reads git's other form of number, with the high bits first. It returns 0, 0 for a bad one.
func offsetVarint[T string | []byte](data T) (value int64, n int) {
	for i := range min(len(data), 8) {
		if value = value<<7 | int64(data[i]&0x7f); data[i]&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

func (p *pack) applyDelta(base, delta []byte) ([]byte, error) {
	baseSize, n := binary.Uvarint(delta)
	size, m := binary.Uvarint(delta[max(n, 0):])
	if n <= 0 || m <= 0 || baseSize != uint64(len(base)) {
		return nil, errCorrupt
	}
	if size > maxObject || !p.spend(int64(size)) {
		return nil, ErrTooLarge
	}
	out := make([]byte, 0, size)
	for delta = delta[n+m:]; len(delta) > 0; {
		op := delta[0]
		delta = delta[1:]
		var piece []byte
		if op&0x80 == 0 {
			if int(op) > len(delta) {
				return nil, errCorrupt
			}
			piece, delta = delta[:op], delta[op:]
		} else {
			// Seven bits say which bytes of a four-byte offset and a three-byte length follow.
			var operands uint64
			for bit := 0; bit < 7 && len(delta) > 0; bit++ {
				if op&(1<<bit) != 0 {
					operands, delta = operands|uint64(delta[0])<<(8*bit), delta[1:]
				}
			}
			from, length := operands&0xffffffff, operands>>32
			if length == 0 {
				length = 1 << 16
			}
			if from+length > baseSize {
				return nil, errCorrupt
			}
			piece = base[from : from+length]
		}
		if len(piece) > cap(out)-len(out) {
			return nil, errCorrupt
		}
		out = append(out, piece...)
	}
	return out, nil
}
